varve_library(varve_quant)
