varve_library(varve_seam fmt::fmt)
target_compile_definitions(varve_seam PUBLIC BOOST_ENABLE_ASSERT_HANDLER)
varve_subfolders()
