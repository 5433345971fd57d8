add_executable(chat_tool chat_tool.cpp)
set_target_properties(chat_tool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_options(chat_tool PRIVATE -O0)
target_link_libraries(chat_tool PRIVATE varve_chat varve_runtime_real)
