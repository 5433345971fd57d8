varve_program(cpu_kernels_bench FILES cpu_kernels_bench.cpp USES varve_device_cpu benchmark::benchmark)
varve_program(gpu_kernels_bench FILES gpu_kernels_bench.cpp
  USES varve_device_gpu varve_kernel_checks benchmark::benchmark)
varve_program(peer_kernels_bench FILES ik_library.cpp peer_kernels_bench.cpp
  USES varve_cpu_kernels fmt::fmt ${CMAKE_DL_LIBS})
