find_package(CURL 7.85 REQUIRED)
varve_library(varve_hub_command varve_hub varve_options varve_runtime_real CURL::libcurl)
