varve_library(varve_gate varve_sim_search)
target_link_libraries(varve_gate PRIVATE nlohmann_json::nlohmann_json)
varve_embed_json(varve_gate baseline_text.inc ${CMAKE_CURRENT_SOURCE_DIR} .)
