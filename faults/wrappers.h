#pragma once

#include <memory>

#include "engine/seam/device.h"
#include "faults/site.h"

// Wrappers that inject faults into any implementation of the seam, real or simulated. The Site and
// what is passed by reference outlive them.
namespace varve::faults {

std::unique_ptr<Runtime> wrap_runtime(const Site& site);
std::unique_ptr<DeviceProvider> wrap_devices(const Site& site, DeviceProvider& devices);

// What wrap_runtime is made of.
std::unique_ptr<FileSystem> wrap_files(const Site& site, FileSystem& files);
std::unique_ptr<Listener> wrap_listener(const Site& site, std::unique_ptr<Listener> listener);
std::unique_ptr<ByteStream> wrap_link(const Site& site, std::unique_ptr<ByteStream> link);

}  // namespace varve::faults
