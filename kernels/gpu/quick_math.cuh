// Activations on the card's approximate instructions, good to about 20 bits. They are for results
// that need not have the CPU's bits; the others use kernels/math.h.
#pragma once

#include "kernels/gpu/platform.h"
#include "kernels/math.h"

namespace varve::gpu {

VARVE_DEVICE float quick_sigmoid(float x) {
  return reciprocal(1 + power_of_two(-math::kLog2E * x));
}
VARVE_DEVICE float quick_silu(float x) { return x * quick_sigmoid(x); }

}  // namespace varve::gpu
