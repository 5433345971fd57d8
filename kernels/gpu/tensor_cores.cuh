#pragma once

#include "kernels/gpu/platform.h"

// NVIDIA's matrix instructions, from sm_75 on. With g = lane / 4 and q = lane % 4, a lane holds
// columns 2q and 2q + 1 of row g of each 8 x 8 matrix.
#ifdef VARVE_NVIDIA_FORMS
namespace varve::gpu {

// Lanes 8i to 8i + 7 name the rows, in shared memory, of matrix i.
VARVE_DEVICE void load_matrices(const void* row, uint32_t (&matrices)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(shared_address(row))
               : "memory");
}

VARVE_DEVICE void load_matrices_transposed(const void* row, uint32_t (&matrices)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(shared_address(row))
               : "memory");
}

// sums (16 x 8) += a (16 x 16) * transpose of b (8 x 16), from F16. The matrices of `a` go down and
// then across; sums[2] and sums[3] are of row g + 8.
VARVE_DEVICE void multiply_add(const uint32_t (&a)[4], uint32_t b_left, uint32_t b_right,
                               float (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_left), "r"(b_right));
#else
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b_left : b_right));
  }
#endif
}

}  // namespace varve::gpu
#endif
