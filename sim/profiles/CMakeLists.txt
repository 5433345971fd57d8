varve_library(varve_sim_profiles varve_device nlohmann_json::nlohmann_json)

# Each NAME.json becomes a row {"NAME", "its text"} of profile_texts.inc.
file(GLOB profiles CONFIGURE_DEPENDS *.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profiles})
foreach(profile ${profiles})
  get_filename_component(name ${profile} NAME_WLE)
  file(READ ${profile} text)
  string(APPEND rows "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT profile_texts.inc CONTENT "@rows@" @ONLY)
target_include_directories(varve_sim_profiles PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
