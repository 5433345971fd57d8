varve_library(varve_config varve_api varve_hub)
