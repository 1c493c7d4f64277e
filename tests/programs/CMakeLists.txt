# The programs that tests trace. They are never built with sanitizers, which would change their stacks.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PMUD_TEST_PROGRAMS})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PMUD_TEST_PROGRAMS})
set(CMAKE_C_FLAGS_RELEASE "")
enable_language(ASM)
add_custom_target(test_programs)

# program(NAME SOURCES file... [FLAGS flag...] [LINK flag...])
function(program name)
  cmake_parse_arguments(arg "" "" "SOURCES;FLAGS;LINK" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_compile_options(${name} PRIVATE -Wall -O2 -fomit-frame-pointer ${arg_FLAGS})
  target_link_options(${name} PRIVATE ${arg_LINK})
  add_dependencies(test_programs ${name})
endfunction()

program(chain SOURCES chain.c)
program(chain_O0 SOURCES chain.c FLAGS -O0 -fno-omit-frame-pointer)
program(chain_cet SOURCES chain.c FLAGS -fcf-protection=full)
program(chain_no_pie SOURCES chain.c FLAGS -fno-pie LINK -no-pie)
program(chain_static SOURCES chain.c LINK -static)
program(chain_lld SOURCES chain.c LINK -fuse-ld=lld)
program(chain_stripped SOURCES chain.c LINK -s -Wl,--export-dynamic-symbol=c)
program(chain_debug_frame SOURCES chain.c FLAGS -g -fno-asynchronous-unwind-tables)
program(chain_frame_pointers SOURCES chain.c
  FLAGS -g0 -fno-asynchronous-unwind-tables -fno-omit-frame-pointer)
program(chain_no_unwind_info SOURCES chain.c FLAGS -g0 -fno-asynchronous-unwind-tables)
program(crowd SOURCES crowd.c)
program(family SOURCES family.c)
program(faults SOURCES faults.c)
program(hot SOURCES ../bench/hot.c)
program(inlined SOURCES inlined.c FLAGS -g)
program(many SOURCES many.S)
program(names SOURCES names.cc)
program(puppet SOURCES puppet.c)
program(shapes SOURCES shapes.c)
program(sites SOURCES sites.c sites.S)

foreach(plugin "first;256" "other;2048")
  list(GET plugin 0 name)
  list(GET plugin 1 bytes)
  add_library(${name} MODULE plugin.c)
  target_compile_options(${name} PRIVATE -O2 -DNAME=in_${name} -DFRAME_BYTES=${bytes})
  add_dependencies(test_programs ${name})
endforeach()

# made_program(NAME SOURCE command...), for those that another compiler builds.
function(made_program name source)
  add_custom_command(OUTPUT ${PMUD_TEST_PROGRAMS}/${name}
    COMMAND ${ARGN} -o ${PMUD_TEST_PROGRAMS}/${name} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source})
  add_custom_target(${name} DEPENDS ${PMUD_TEST_PROGRAMS}/${name})
  add_dependencies(test_programs ${name})
endfunction()

find_program(GO go REQUIRED)
made_program(growing growing.go
  ${CMAKE_COMMAND} -E env GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache ${GO} build)
made_program(inlined_clang inlined.c ${CLANG} -O2 -g)
