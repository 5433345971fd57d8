varve_library(varve_runtime fmt::fmt)
varve_subfolders()
