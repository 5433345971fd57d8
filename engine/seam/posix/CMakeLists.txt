find_package(CURL 7.85 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
varve_library(varve_posix varve_seam Boost::context Threads::Threads)
target_link_libraries(varve_posix PRIVATE nlohmann_json::nlohmann_json)
# Asio then allocates with operator new, for which the server keeps a reserve.
target_compile_definitions(varve_posix PRIVATE
  BOOST_ASIO_DISABLE_STD_ALIGNED_ALLOC BOOST_ASIO_DISABLE_BOOST_ALIGN)
target_link_libraries(varve_posix PRIVATE CURL::libcurl PkgConfig::EDIT)
# Alone, so that only programs that use these two load their libraries.
set_source_files_properties(curl_client.cpp line_editor.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
