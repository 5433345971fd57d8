find_package(OpenSSL REQUIRED)
varve_library(varve_cache varve_gguf varve_seam varve_protocol OpenSSL::Crypto)
