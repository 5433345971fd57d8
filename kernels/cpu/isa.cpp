// Finds the widest instruction set that this processor runs, and each set's table of inner loops.

#include "kernels/cpu/routines.h"

namespace varve::cpu {

std::string_view to_string(Isa isa) {
  if (isa == Isa::avx512) return "AVX-512";
  return isa == Isa::avx2 ? "AVX2" : "scalar";
}

#if defined(__x86_64__)

Isa best_isa() {
  // Every processor with AVX2 and FMA has F16C too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::scalar;
  const bool has_avx512 =
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("gfni");
  return has_avx512 ? Isa::avx512 : Isa::avx2;
}

const Routines& routines(Isa isa) {
  if (isa == Isa::avx512) return avx512::kRoutines;
  return isa == Isa::avx2 ? avx2::kRoutines : kScalarRoutines;
}

#else

Isa best_isa() { return Isa::scalar; }
const Routines& routines(Isa /*isa*/) { return kScalarRoutines; }

#endif

}  // namespace varve::cpu
