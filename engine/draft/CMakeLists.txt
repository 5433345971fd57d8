varve_library(varve_draft)
