# A module is a folder of C++ that builds into one library. It sees only the headers of the modules
# that it names, so an include that points the wrong way does not compile.

include(${CMAKE_CURRENT_LIST_DIR}/Layers.cmake)
# A module may name one that is defined later, so the check waits until all are known.
cmake_language(DEFER CALL pmud_check_layers)

add_library(pmud_options INTERFACE)
target_compile_options(pmud_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  # GCC 12 sees faults that are not there, in std::string and in Asio's coroutine allocator.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict$<SEMICOLON>-Wno-mismatched-new-delete>
  # In a unity build GCC takes each source for a header, and warns of its anonymous namespace.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_compile_definitions(pmud_options INTERFACE PMUD_VERSION="${PROJECT_VERSION}")
if(PMUD_SANITIZE)
  target_compile_definitions(pmud_options INTERFACE PMUD_SANITIZED)
  target_compile_options(pmud_options INTERFACE
    -fsanitize=${PMUD_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  # Clang 14 cannot compile a coroutine with this check.
  target_compile_options(pmud_options INTERFACE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  target_link_options(pmud_options INTERFACE -fsanitize=${PMUD_SANITIZE})
endif()

# The system's BPF headers are on every compiler's path. These stand in front of them, for all
# modules but those that say MAY_USE_BPF.
set(PMUD_NO_BPF ${PROJECT_BINARY_DIR}/include/no_bpf)
foreach(header
    bpf/bpf.h bpf/bpf_core_read.h bpf/bpf_endian.h bpf/bpf_helper_defs.h bpf/bpf_helpers.h
    bpf/bpf_tracing.h bpf/btf.h bpf/libbpf.h bpf/libbpf_common.h bpf/libbpf_legacy.h
    bpf/libbpf_version.h bpf/skel_internal.h bpf/usdt.bpf.h
    linux/bpf.h linux/bpf_perf_event.h linux/btf.h)
  file(CONFIGURE OUTPUT ${PMUD_NO_BPF}/${header}
    CONTENT "#error \"this module may not use BPF. Go through daemon/engine/engine.h\"\n")
endforeach()

# Sets `result` to the targets of the modules in these folders: pmud_daemon_plan for daemon/plan.
function(pmud_targets_of result)
  list(TRANSFORM ARGN REPLACE / _)
  list(TRANSFORM ARGN PREPEND pmud_)
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()

# Lets `target`, which is no module, use the modules in these folders.
function(pmud_use target)
  pmud_targets_of(modules ${ARGN})
  target_link_libraries(${target} PRIVATE ${modules})
endfunction()

# Lets `target` and its users include `headers` by their path in the project, and no other file of
# their folder or below it.
function(pmud_export_headers target scope)
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  file(REMOVE_RECURSE ${root})
  foreach(header ${ARGN})
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${header})
    cmake_path(GET path PARENT_PATH folder)
    file(MAKE_DIRECTORY ${root}/${folder})
    file(CREATE_LINK ${header} ${root}/${path} SYMBOLIC)
  endforeach()
  target_include_directories(${target} ${scope} ${root})
endfunction()

# Makes a module of the current folder's files, but for main.cc and those of another processor.
#
#   pmud_module([MAY_USE_BPF] [USES folder...] [LIBRARIES library...] [PRIVATE library...]
#               [NEVER_SEES folder...])
#
# The module's headers may include what USES and LIBRARIES name, so its own users see those too.
# Only its sources may include what PRIVATE names. What NEVER_SEES names must not come into its view
# that way, however the modules below it change.
function(pmud_module)
  cmake_parse_arguments(arg "MAY_USE_BPF" "" "USES;LIBRARIES;PRIVATE;NEVER_SEES" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  pmud_targets_of(name ${folder})
  pmud_targets_of(used ${arg_USES})
  pmud_targets_of(never_seen ${arg_NEVER_SEES})
  pmud_record_module(${name} PUBLIC ${used} ${arg_LIBRARIES} PRIVATE ${arg_PRIVATE}
    NEVER_SEES ${never_seen})

  file(GLOB headers CONFIGURE_DEPENDS *.h)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "(/main|_${PMUD_OTHER_ARCH})\\.cc$")
  if(NOT sources)
    add_library(${name} INTERFACE)
    target_link_libraries(${name} INTERFACE pmud_options ${used} ${arg_LIBRARIES})
    pmud_export_headers(${name} INTERFACE ${headers})
    return()
  endif()

  add_library(${name} STATIC ${sources})
  # Most of a small file's compile time goes on its headers, so a module is compiled as one file.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${PMUD_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${name} PUBLIC pmud_options ${used} ${arg_LIBRARIES} PRIVATE ${arg_PRIVATE})
  pmud_export_headers(${name} PUBLIC ${headers})
  if(NOT arg_MAY_USE_BPF)
    target_include_directories(${name} PRIVATE ${PMUD_NO_BPF})
  endif()
endfunction()
