#pragma once

#include "engine/execute/assembly.h"
#include "engine/seam/device.h"

namespace varve {

// Each kind of operation that a step of so many rows can have, to be looked at and not to be run.
Program operations_of_step(const Assembly& assembly, LayerRange held, ops::Pass pass, int32_t rows);

// Whether the device can run these operations. It needs neither memory nor the device itself.
Status check_operations(const Program& program, const DeviceInfo& device);
// The same for every kind of step that the model can take in this layout. So a model that has been
// planned can answer.
Status check_operations(const gguf::ModelFile& file, const Layout& layout,
                        const DeviceInfo& device);

}  // namespace varve
