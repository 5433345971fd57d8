find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
varve_library(varve_import_read varve_seam)
target_link_libraries(varve_import_read PRIVATE PkgConfig::PCRE2 nlohmann_json::nlohmann_json)
