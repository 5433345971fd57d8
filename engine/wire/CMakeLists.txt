varve_library(varve_wire varve_options varve_runtime)
target_link_libraries(varve_wire PRIVATE Boost::headers)
