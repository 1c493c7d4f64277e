cmake_minimum_required(VERSION 3.25)
project(pmud VERSION 0.1.0 LANGUAGES C CXX ASM)

option(PMUD_TESTS "Build the tests and the benchmark's programs" OFF)
option(PMUD_UNITY "Compile each module as one file" ON)
set(PMUD_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(CCACHE ccache)
if(CCACHE)
  # Checkouts in different folders share their results, and precompiled headers do not prevent that.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

include(cmake/Dependencies.cmake)
include(cmake/Module.cmake)
include(cmake/Bpf.cmake)

add_subdirectory(libpmu)
add_subdirectory(proto)
add_subdirectory(abi)
add_subdirectory(common)
add_subdirectory(containers)
add_subdirectory(trace)
add_subdirectory(expr)
add_subdirectory(bpf)
add_subdirectory(agent)
add_subdirectory(symbolizer)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(opencl)
add_subdirectory(packaging)

# All that is installed.
add_custom_target(product DEPENDS pmud pmuclient pmud_opencl_layer pmu)
if(TARGET manuals)
  add_dependencies(product manuals)
endif()

if(PMUD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
