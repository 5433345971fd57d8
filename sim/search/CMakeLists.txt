varve_library(varve_sim_search varve_sim_run)
target_link_libraries(varve_sim_search PRIVATE nlohmann_json::nlohmann_json)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS timeline.html)
file(READ timeline.html page)
file(CONFIGURE OUTPUT timeline_page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
target_include_directories(varve_sim_search PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
