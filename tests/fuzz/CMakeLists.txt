# They link only with -DVARVE_FUZZ=ON, which ci/fuzz gives.
function(varve_fuzzer name)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL fuzz_${name}.cpp)
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
endfunction()

varve_fuzzer(gguf varve_gguf)
varve_fuzzer(http varve_http varve_runtime_real)
varve_fuzzer(log varve_import_read)
varve_fuzzer(picture varve_pictures)
varve_fuzzer(recording varve_journal_replay varve_timeline)
varve_fuzzer(scenario varve_sim_scenario)
