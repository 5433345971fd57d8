varve_test(cpu_kernels_test varve_cpu_kernels rapidcheck fmt::fmt)
