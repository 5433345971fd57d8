varve_library(varve_synth varve_gguf varve_quant)
varve_subfolders()
