varve_library(varve_cpu_kernels varve_quant)
# The plain loops between the routines are left to the compiler's vectoriser.
target_compile_options(varve_cpu_kernels PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
# These unroll by hand, and are unusably slow without inlining.
set_source_files_properties(avx2.cpp avx512.cpp PROPERTIES COMPILE_OPTIONS -O2)
