varve_test(cpu_kernels_test
  FILES attention_test.cpp dense_test.cpp math_test.cpp mixture_test.cpp property.cpp
        recurrent_test.cpp routines_test.cpp sampling_test.cpp warming_test.cpp
  USES varve_cpu_kernels rapidcheck fmt::fmt)
varve_test(gpu_kernels_test
  FILES experts_run_test.cpp gpu_kernels_test.cpp
  USES varve_kernel_checks varve_device_cpu varve_device_gpu rapidcheck)
if(VARVE_CUDA)
  varve_test(launches_test
    FILES launches_test.cpp
    USES varve_execute varve_kernels_gpu varve_sim_runtime varve_synth)
  varve_all_tests_listed()
endif()
