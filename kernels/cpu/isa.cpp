#include "kernels/cpu/routines.h"

namespace varve::cpu {

std::string_view to_string(Isa isa) {
  if (isa == Isa::avx512) return "AVX-512";
  return isa == Isa::avx2 ? "AVX2" : "scalar";
}

Isa best_isa() { return Isa::scalar; }

const Routines& routines(Isa /*isa*/) { return kScalarRoutines; }

}  // namespace varve::cpu
