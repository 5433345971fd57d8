// Compiles the inner loops of vector/ for AVX-512 with VNNI, VBMI and GFNI: Zen 4 and later, and
// those of Intel's processors from Ice Lake on that have AVX-512. AMX is not used.

#if defined(__x86_64__)

#define VARVE_ISA avx512
#define VARVE_VECTOR_BYTES 64

#include "kernels/cpu/vector/target.h"

VARVE_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi,gfni")
#include "kernels/cpu/vector/avx512.h"
#include "kernels/cpu/vector/avx512_codebooks.h"
#include "kernels/cpu/vector/avx512_quarters.h"
#include "kernels/cpu/vector/avx512_totals.h"
#include "kernels/cpu/vector/avx512_two_bits.h"
#include "kernels/cpu/vector/routines.h"
VARVE_END_TARGET

#endif
