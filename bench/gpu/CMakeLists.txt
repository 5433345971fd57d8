if(NOT VARVE_TESTS)
  return()
endif()

find_package(benchmark REQUIRED)
add_executable(gpu_kernels_bench gpu_kernels_bench.cpp)
set_target_properties(gpu_kernels_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(gpu_kernels_bench PRIVATE varve_kernel_checks varve_device_gpu benchmark::benchmark)
