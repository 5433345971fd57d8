// Compiles the inner loops of vector/ for AVX2 with FMA and F16C: Haswell, Zen and later.

#if defined(__x86_64__)

#define VARVE_ISA avx2
#define VARVE_VECTOR_BYTES 32

#include "kernels/cpu/vector/target.h"

VARVE_BEGIN_TARGET("avx2,fma,f16c")
#include "kernels/cpu/vector/avx2.h"
#include "kernels/cpu/vector/avx2_codebooks.h"
#include "kernels/cpu/vector/avx2_quarters.h"
#include "kernels/cpu/vector/avx2_totals.h"
#include "kernels/cpu/vector/avx2_two_bits.h"
#include "kernels/cpu/vector/routines.h"
VARVE_END_TARGET

#endif
