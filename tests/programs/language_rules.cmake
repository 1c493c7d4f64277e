# For the tests of expressions, calling conventions, lengths and lines.
program(cxx_rules SOURCES cxx_rules.cc FLAGS -g)
made_program(cxx_rules_clang cxx_rules.cc ${clang} --driver-mode=g++ -std=c++20 -O0 -g)
program(hidden_names SOURCES hidden_names.cc FLAGS -g -O0 -Wno-shadow)
program(hidden_names_type_units SOURCES hidden_names.cc FLAGS -gdwarf-4 -fdebug-types-section -O0 -Wno-shadow)
made_program(hidden_names_clang hidden_names.cc ${clang} --driver-mode=g++ -std=c++20 -O0 -g)
program(unused_g1 SOURCES unused.c FLAGS -g1)
program(unused_lto SOURCES unused.c FLAGS -g -flto LINK -g -flto)
made_program(unused_clang unused.c ${clang} -O2 -g)
made_program(unused_clang_lines unused.c ${clang} -O2 -gline-tables-only)
program(no_types SOURCES no_types.cc no_types_main.c)
set_source_files_properties(no_types.cc PROPERTIES COMPILE_OPTIONS -g)
program(lengths SOURCES lengths.c)
program(lengths_typed SOURCES lengths.c FLAGS -g)
program(row_marks SOURCES row_marks.c FLAGS -g -ffunction-sections LINK -Wl,--gc-sections)

if(PMUD_ARCH STREQUAL x86)
  program(conventions SOURCES conventions.c FLAGS -g)
  program(conventions_O0 SOURCES conventions.c FLAGS -g -O0 -fno-omit-frame-pointer)
  made_program(conventions_clang conventions.c ${clang} -O2 -g)
  made_program(conventions_clang_O0 conventions.c ${clang} -O0 -g)

  find_program(GFORTRAN gfortran REQUIRED)
  made_program(arrays_fortran arrays.f90 ${GFORTRAN} -g -J${CMAKE_CURRENT_BINARY_DIR})
endif()

# Debug info that is packed, or in other files.
program(inlined_zstd SOURCES inlined.c FLAGS -g)
add_custom_command(TARGET inlined_zstd POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} --compress-debug-sections=zstd $<TARGET_FILE:inlined_zstd>)
program(inlined_split SOURCES inlined.c FLAGS -g -gsplit-dwarf)
program(inlined_split_4 SOURCES inlined.c FLAGS -gdwarf-4 -gsplit-dwarf)
