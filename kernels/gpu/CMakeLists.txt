if(NOT VARVE_CUDA AND NOT VARVE_HIP)
  return()
endif()

varve_library(varve_kernels_gpu varve_gpu_runtime)
file(GLOB kernels CONFIGURE_DEPENDS *.cu)
varve_gpu_sources(varve_kernels_gpu ${kernels})
