find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
varve_library(varve_hub varve_chat varve_convert varve_protocol OpenSSL::Crypto PkgConfig::PCRE2)
