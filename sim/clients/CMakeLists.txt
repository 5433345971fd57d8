find_package(ZLIB REQUIRED)
varve_library(varve_sim_clients varve_pictures varve_sim_checkers)
target_link_libraries(varve_sim_clients PRIVATE Boost::headers nlohmann_json::nlohmann_json
                      Threads::Threads ZLIB::ZLIB)
