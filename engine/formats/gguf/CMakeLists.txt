varve_library(varve_gguf varve_seam)
