# The files of page/ become raw string literals, so that the binary needs nothing beside it.
file(GLOB files CONFIGURE_DEPENDS page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(rows "")
foreach(file ${files})
  get_filename_component(name ${file} NAME)
  file(READ ${file} contents)
  string(APPEND rows "{\"/${name}\", R\"page(${contents})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@rows@" @ONLY)

varve_library(varve_web varve_http)
target_include_directories(varve_web PRIVATE ${PROJECT_BINARY_DIR})
