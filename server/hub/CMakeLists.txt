find_package(OpenSSL REQUIRED)
varve_library(varve_hub varve_convert OpenSSL::Crypto)
varve_subfolders()
