add_executable(quant_tool quant_tool.cpp)
set_target_properties(quant_tool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(quant_tool PRIVATE varve_quant)
