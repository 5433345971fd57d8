varve_library(varve_device varve_runtime)
varve_subfolders()
