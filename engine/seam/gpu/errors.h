#pragma once

#include <string_view>

#include "engine/seam/status.h"
#include "kernels/gpu/platform.h"

namespace varve::gpu {

// "doing: cause (the runtime's name for it)", with a code that tells the causes apart.
Error describe(cudaError_t result, std::string_view doing);

inline Status check(cudaError_t result, std::string_view doing) {
  if (result == cudaSuccess) return {};
  return describe(result, doing);
}

// For releasing: a failure there means that the device is lost, which the next call reports.
inline void ignore(cudaError_t /*result*/) {}

}  // namespace varve::gpu
