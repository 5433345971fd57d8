#pragma once

#include <functional>
#include <string_view>

#include "engine/seam/conformance/device_checks.h"

namespace varve {

// Gets each check's outcome as soon as it is known.
using CheckListener = std::function<void(std::string_view check, const Status& outcome)>;

// Runs the conformance checks and then, if the device computes, holds its kernels to the CPU's
// scalar ones on a few fixed cases each.
Status check_device(const conformance::Subject& subject, const CheckListener& listener);

}  // namespace varve
