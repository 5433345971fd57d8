varve_library(varve_server varve_api varve_gguf)
varve_subfolders()
