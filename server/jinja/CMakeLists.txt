find_package(PkgConfig REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

varve_library(varve_jinja varve_seam)
target_link_libraries(varve_jinja PRIVATE nlohmann_json::nlohmann_json PkgConfig::UTF8PROC)
