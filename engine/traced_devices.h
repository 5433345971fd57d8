#pragma once

#include <memory>

#include "engine/protocol/journal.h"
#include "engine/seam/device.h"

namespace varve::journal {

// Devices that leave in the journal their memory readings, their allocations' results and what each
// stream was last given. The provider outlives them.
std::unique_ptr<DeviceProvider> trace_devices(DeviceProvider& devices, wire::Journal journal);

}  // namespace varve::journal
