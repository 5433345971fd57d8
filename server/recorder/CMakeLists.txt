find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
varve_library(varve_recorder varve_gguf varve_supervisor)
target_link_libraries(varve_recorder PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto ZLIB::ZLIB)
target_compile_definitions(varve_recorder PRIVATE VARVE_VERSION="${PROJECT_VERSION}")


set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS timeline.html)
file(READ timeline.html page)
file(CONFIGURE OUTPUT timeline_page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
target_include_directories(varve_recorder PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
