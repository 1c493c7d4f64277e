program(hidden_frame SOURCES hidden_frame.c)

program(in_memory SOURCES in_memory.c)
add_library(shop_marker MODULE shop_marker.c)
target_compile_options(shop_marker PRIVATE -Wall -O2)
add_dependencies(test_programs shop_marker)
foreach(provider shop bank)
  add_library(provider_${provider} MODULE provider.S)
  target_compile_definitions(provider_${provider} PRIVATE PROVIDER="${provider}")
  target_link_options(provider_${provider} PRIVATE -nostdlib -s -Wl,--entry=order)
  set_target_properties(provider_${provider} PROPERTIES LINKER_LANGUAGE C)
  add_dependencies(test_programs provider_${provider})
endforeach()

made_program(generics_go generics.go ${go})
made_program(generics_go_stripped generics.go ${go} "-ldflags=-s -w")
made_program(generics_rust generics.rs ${RUSTC} ${rust_flags} -g -O)
made_program(generics_rust_v0 generics.rs ${RUSTC} ${rust_flags} -g -O -C symbol-mangling-version=v0)

if(NOT CMAKE_CROSSCOMPILING)
  find_program(MUSL_GCC musl-gcc REQUIRED)
  made_program(callbacks_musl callbacks.c ${MUSL_GCC} -O2)
  made_program(puppet_musl puppet.c ${MUSL_GCC} -O2)
  # With pthread_cancel, it makes system calls as the shared library does.
  made_program(callbacks_musl_static callbacks.c ${MUSL_GCC} -O2 -static -Wl,-u,pthread_cancel)

  find_program(JAVAC javac REQUIRED)
  add_custom_command(OUTPUT ${PMUD_TEST_PROGRAMS}/Allocates.class
    COMMAND ${JAVAC} -XDignore.symbol.file -d ${PMUD_TEST_PROGRAMS} ${CMAKE_CURRENT_SOURCE_DIR}/Allocates.java
    DEPENDS Allocates.java)
  add_custom_target(allocates_java DEPENDS ${PMUD_TEST_PROGRAMS}/Allocates.class)
  add_dependencies(test_programs allocates_java)
endif()
