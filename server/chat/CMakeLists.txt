varve_library(varve_chat varve_wire)
