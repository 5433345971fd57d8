find_package(CURL 7.85 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
varve_library(varve_server_commands varve_config varve_device_conformance varve_hardware varve_hub
              varve_kernel_checks varve_posix varve_server CURL::libcurl PkgConfig::EDIT)
