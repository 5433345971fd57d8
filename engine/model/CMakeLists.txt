varve_library(varve_model varve_gguf varve_memory varve_quant)
varve_subfolders()
