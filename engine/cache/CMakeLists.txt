find_package(OpenSSL REQUIRED)
varve_library(varve_cache varve_gguf varve_runtime varve_wire OpenSSL::Crypto)
