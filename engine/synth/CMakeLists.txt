varve_library(varve_synth varve_layout varve_quant)
varve_subfolders()
