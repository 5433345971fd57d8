varve_library(varve_gguf varve_runtime)
varve_subfolders()
