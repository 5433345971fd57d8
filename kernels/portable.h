#pragma once

// Marks a function that the CPU and the GPU compile from the same source.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define VARVE_PORTABLE __host__ __device__ inline
#else
#define VARVE_PORTABLE inline
#endif
