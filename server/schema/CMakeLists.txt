find_package(PkgConfig REQUIRED)
pkg_check_modules(UNICODE_TABLES REQUIRED IMPORTED_TARGET libutf8proc)

varve_library(varve_schema varve_protocol)
target_link_libraries(varve_schema PRIVATE nlohmann_json::nlohmann_json PkgConfig::UNICODE_TABLES)
