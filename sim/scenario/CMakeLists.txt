varve_library(varve_sim_scenario varve_faults varve_protocol varve_sim_profiles varve_synth)
target_link_libraries(varve_sim_scenario PRIVATE nlohmann_json::nlohmann_json)
varve_embed_json(varve_sim_scenario scenario_texts.inc ${PROJECT_SOURCE_DIR}
                 corpora faults/drills faults/field faults/scenarios)
