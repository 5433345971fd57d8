varve_library(varve_runtime fmt::fmt)
target_compile_definitions(varve_runtime PUBLIC BOOST_ENABLE_ASSERT_HANDLER)
varve_subfolders()
