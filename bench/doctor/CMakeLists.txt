varve_library(varve_doctor_command varve_bench_command varve_device_conformance varve_kernel_checks
              varve_hub_command varve_version)
target_link_libraries(varve_doctor_command PRIVATE nlohmann_json::nlohmann_json)
