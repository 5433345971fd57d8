# The GPU toolchain: CUDA, HIP or neither. It defines the target varve_gpu_runtime, and
# varve_gpu_sources(TARGET FILE.cu...).

option(VARVE_HIP "Build the HIP device, for AMD cards" OFF)
set(VARVE_CUDA AUTO CACHE STRING "Build the CUDA device: ON, OFF, or AUTO if there is a toolkit")
option(VARVE_GPU_PORTABLE "With CUDA, use only the forms of the kernels that HIP uses" OFF)
set(VARVE_GPU_ARCHITECTURES "" CACHE STRING
    "Such as sm_75;sm_120 or gfx1031, or all for every NVIDIA card; empty for this machine's")

# Sets `result` to the distinct matches of `pattern` in what a command prints, if it is there.
function(varve_local_architectures result pattern)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE text RESULT_VARIABLE failed ERROR_QUIET)
  set(found "")
  if(NOT failed)
    string(REGEX MATCHALL ${pattern} found "${text}")
    list(REMOVE_DUPLICATES found)
  endif()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Decided at every configuration, so that a toolkit that is installed later is found.
if(VARVE_CUDA STREQUAL "AUTO")
  set(VARVE_CUDA OFF)
  find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc NO_CACHE)
  if(nvcc AND NOT VARVE_HIP)
    execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE text ERROR_QUIET)
    if(text MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 12)
      set(VARVE_CUDA ON)
    else()
      message(WARNING "${nvcc} is older than CUDA 12, which C++20 needs: building for the CPU only")
    endif()
  endif()
endif()

if(VARVE_CUDA AND VARVE_HIP)
  message(FATAL_ERROR "VARVE_CUDA and VARVE_HIP exclude each other: build each in its own folder")
elseif(VARVE_CUDA)
  if(VARVE_GPU_ARCHITECTURES STREQUAL "all")
    set(VARVE_GPU_ARCHITECTURES sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120)
  elseif(NOT VARVE_GPU_ARCHITECTURES)
    varve_local_architectures(local "[0-9]+\\.[0-9]"
                              nvidia-smi --query-gpu=compute_cap --format=csv,noheader)
    list(TRANSFORM local REPLACE "([0-9]+)\\.([0-9])" "sm_\\1\\2")
    list(FILTER local EXCLUDE REGEX "^sm_([3-6].|7[0-2])$")  # the kernels need sm_75
    set(VARVE_GPU_ARCHITECTURES ${local})
    if(NOT local)
      set(VARVE_GPU_ARCHITECTURES sm_90)
    endif()
  endif()
  # A card that is newer than the toolkit gets PTX for the newest that the toolkit knows.
  find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc NO_CACHE REQUIRED)
  varve_local_architectures(known "sm_[0-9]+" ${nvcc} --list-gpu-code)
  list(SORT known COMPARE NATURAL)
  list(GET known -1 newest)
  list(JOIN known "|" known)
  set(wanted ${VARVE_GPU_ARCHITECTURES})
  list(FILTER VARVE_GPU_ARCHITECTURES INCLUDE REGEX "^(${known})$")
  if(NOT wanted STREQUAL VARVE_GPU_ARCHITECTURES)
    message(WARNING "This CUDA toolkit does not know all of ${wanted}: adding PTX for ${newest}")
    list(APPEND VARVE_GPU_ARCHITECTURES ${newest})
    list(REMOVE_DUPLICATES VARVE_GPU_ARCHITECTURES)
  endif()
  # Machine code for each, and for the last also PTX, which the driver compiles for newer cards.
  list(TRANSFORM VARVE_GPU_ARCHITECTURES REPLACE "sm_(.*)" "\\1-real"
       OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "-real" "" AT -1)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_FLAGS_RELEASE "-O2")
  enable_language(CUDA)
  # CMake knows this flag only from 3.25.2 on.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  find_package(CUDAToolkit REQUIRED)

  # Linked statically, the runtime looks for the driver only when a GPU is asked for.
  add_library(varve_gpu_runtime INTERFACE)
  target_link_libraries(varve_gpu_runtime INTERFACE CUDA::cudart_static)
  if(VARVE_GPU_PORTABLE)
    target_compile_definitions(varve_gpu_runtime INTERFACE VARVE_GPU_PORTABLE)
  endif()

  function(varve_gpu_sources target)
    target_sources(${target} PRIVATE ${ARGN})
    # 554 is about a conversion of Region<const T> to itself, which is never used.
    set(flags -fmad=false --expt-relaxed-constexpr -diag-suppress=554 -Xfatbin=-compress-all)
    if(VARVE_WERROR)
      list(APPEND flags -Werror=all-warnings)
    endif()
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
  endfunction()
elseif(VARVE_HIP)
  # CMake's own HIP support does not find Debian's packages, so hipcc is called directly.
  find_program(VARVE_HIPCC hipcc HINTS /opt/rocm/bin REQUIRED)
  find_library(VARVE_HIP_LIBRARY amdhip64 HINTS /opt/rocm/lib REQUIRED)
  find_path(VARVE_HIP_HEADERS hip/hip_runtime_api.h HINTS /opt/rocm/include REQUIRED)
  if(NOT VARVE_GPU_ARCHITECTURES)
    varve_local_architectures(VARVE_GPU_ARCHITECTURES "gfx[1-9][0-9a-f]+" rocm_agent_enumerator)
  endif()
  if(NOT VARVE_GPU_ARCHITECTURES)
    set(VARVE_GPU_ARCHITECTURES gfx1031)
  endif()

  add_library(varve_gpu_runtime INTERFACE)
  target_link_libraries(varve_gpu_runtime INTERFACE ${VARVE_HIP_LIBRARY})
  target_include_directories(varve_gpu_runtime SYSTEM INTERFACE ${VARVE_HIP_HEADERS})
  target_compile_definitions(varve_gpu_runtime INTERFACE VARVE_HIP __HIP_PLATFORM_AMD__)

  function(varve_gpu_sources target)
    list(TRANSFORM VARVE_GPU_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE cards)
    foreach(source ${ARGN})
      get_filename_component(name ${source} NAME)
      set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
      add_custom_command(
        OUTPUT ${object}
        COMMAND ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${VARVE_HIPCC} ${cards} -std=c++20 -O2
                -fPIC -ffp-contract=off -DVARVE_HIP -I${PROJECT_SOURCE_DIR} -MD -MF ${object}.d
                -c ${source} -o ${object}
        DEPENDS ${source}
        DEPFILE ${object}.d
        VERBATIM)
      target_sources(${target} PRIVATE ${object})
    endforeach()
  endfunction()
endif()
