find_package(PkgConfig REQUIRED)
pkg_check_modules(TEXT_LIBRARIES REQUIRED IMPORTED_TARGET libpcre2-8>=10.40 libutf8proc)

varve_library(varve_chat varve_gguf varve_jinja varve_schema varve_protocol)
target_link_libraries(varve_chat PRIVATE
  Boost::headers nlohmann_json::nlohmann_json PkgConfig::TEXT_LIBRARIES)
