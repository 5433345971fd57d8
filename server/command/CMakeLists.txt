find_package(CURL 7.85 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
varve_library(varve_server_commands varve_server varve_config varve_hub_command varve_runtime_real
              varve_version CURL::libcurl PkgConfig::EDIT)
