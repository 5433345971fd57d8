// Fault injection. These wrappers put faults into any implementation of the seam: the simulated one
// in `varve sim`, and the real one in `varve drill`. So the production code has no test hooks.
//
// They can kill, stop or hang a process; fail allocations; stall, slow or lose a device; fail, slow
// or corrupt file accesses; cut or slow sockets; and step the wall clock. Start with catalogue.cpp,
// which lists every kind, and what it may cost a correct varve.
//
// An Injector owns a run's plan of faults, and decides when each fires. The wrappers of one process
// share a Site. The Site, and whatever is passed by reference, outlive the wrappers.
#pragma once

#include <memory>

#include "engine/seam/device.h"
#include "faults/site.h"

namespace varve::faults {

std::unique_ptr<Runtime> wrap_runtime(const Site& site);
std::unique_ptr<DeviceProvider> wrap_devices(const Site& site, DeviceProvider& devices);

// What wrap_runtime is made of.
std::unique_ptr<FileSystem> wrap_files(const Site& site, FileSystem& files);
std::unique_ptr<Listener> wrap_listener(const Site& site, std::unique_ptr<Listener> listener);
std::unique_ptr<ByteStream> wrap_link(const Site& site, std::unique_ptr<ByteStream> link);

}  // namespace varve::faults
