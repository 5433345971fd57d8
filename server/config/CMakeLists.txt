varve_library(varve_config varve_api)
