varve_library(varve_sim_profiles varve_seam varve_protocol nlohmann_json::nlohmann_json)
varve_embed_json(varve_sim_profiles profile_texts.inc ${CMAKE_CURRENT_SOURCE_DIR} .)
