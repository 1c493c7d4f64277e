# A module is a folder that builds into one static library, and sees only the headers of the modules
# that it names. An include that points the wrong way therefore does not compile.

add_library(pmud_options INTERFACE)
target_compile_options(pmud_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  # GCC 12 sees faults that are not there, in std::string and in Asio's coroutine allocator.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict$<SEMICOLON>-Wno-mismatched-new-delete>)
target_compile_definitions(pmud_options INTERFACE PMUD_VERSION="${PROJECT_VERSION}")
if(PMUD_SANITIZE)
  target_compile_definitions(pmud_options INTERFACE PMUD_SANITIZED)
  target_compile_options(pmud_options INTERFACE
    -fsanitize=${PMUD_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  # Clang 14 cannot compile a coroutine with this check.
  target_compile_options(pmud_options INTERFACE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  target_link_options(pmud_options INTERFACE -fsanitize=${PMUD_SANITIZE})
endif()

# Lets `target` and its users include the current folder's headers by their path in the project.
function(pmud_export_headers target scope)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  get_filename_component(parent ${root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} ${root})
endfunction()

# pmud_module(NAME SOURCES file... USES library... [PRIVATE library...])
function(pmud_module name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES;PRIVATE" ${ARGN})
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC pmud_options ${arg_USES} PRIVATE ${arg_PRIVATE})
  pmud_export_headers(${name} PUBLIC)
endfunction()
