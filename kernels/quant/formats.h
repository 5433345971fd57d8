#pragma once

#include <cstddef>

#include "kernels/quant/iq_formats.h"
#include "kernels/quant/k_formats.h"
#include "kernels/quant/plain_formats.h"

namespace varve::quant {

// Calls f(Format<type>{}), on the host.
template <size_t kFirst = 0, class Function>
decltype(auto) visit_format(TensorType type, Function&& f) {
  constexpr TensorType kType = kTensorTypes[kFirst].type;
  if constexpr (kFirst + 1 < kTensorTypes.size()) {
    if (type != kType) return visit_format<kFirst + 1>(type, f);
  }
  return f(Format<kType>{});
}

}  // namespace varve::quant
