# The files of page/, and the two libraries that they import, become raw string literals, so that
# the binary needs nothing beside it.

set(VARVE_NODE_MODULES /usr/share/nodejs CACHE PATH "Holds markdown-it and highlight.js")
find_program(ESBUILD esbuild REQUIRED)
file(GLOB files CONFIGURE_DEPENDS page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})

# Node.js has punycode built in. The page leaves host names to the browser, and never calls it.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/unused.js "")
set(notices "varve's page includes these libraries.\n")
foreach(library markdown-it highlight.js)
  set(folder ${VARVE_NODE_MODULES}/${library})
  find_file(licence_of_${library} NAMES LICENSE copyright REQUIRED NO_DEFAULT_PATH
            PATHS ${folder} /usr/share/doc/node-${library})
  file(READ ${licence_of_${library}} licence)
  string(APPEND notices "\n==== ${library} ====\n\n${licence}")
  get_filename_component(name ${library} NAME_WE)
  execute_process(COMMAND ${ESBUILD} ${folder} --bundle --minify --format=esm --log-level=error
                          --alias:punycode=./unused.js --outfile=${name}.js
                          "--banner:js=/*! ${library}: its licence is in notices.txt */"
                  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND files ${CMAKE_CURRENT_BINARY_DIR}/${name}.js)
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/notices.txt "${notices}")

set(rows "")
foreach(file ${files} ${CMAKE_CURRENT_BINARY_DIR}/notices.txt)
  get_filename_component(name ${file} NAME)
  file(READ ${file} contents)
  string(APPEND rows "{\"/${name}\", R\"page(${contents})page\"sv},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@rows@" @ONLY)

varve_library(varve_web varve_http)
target_include_directories(varve_web PRIVATE ${PROJECT_BINARY_DIR})
