find_package(OpenSSL REQUIRED)
varve_library(varve_hub varve_chat varve_convert varve_protocol OpenSSL::Crypto)
