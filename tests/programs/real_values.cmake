# For tests/values: containers, enums, wide results and thread-local variables.
program(wide_values SOURCES wide_values.cc FLAGS -g)
made_program(go_values go_values.go ${go})
made_program(rust_values rust_values.rs ${RUSTC} ${rust_flags} -g)
# Debian's libc++ for arm64 cannot be installed beside that of this machine.
if(NOT CMAKE_CROSSCOMPILING)
  made_program(wide_values_libcxx wide_values.cc ${clang} --driver-mode=g++ -std=c++20 -stdlib=libc++ -g)
endif()

add_library(thread_locals_library SHARED thread_locals_library.c)
target_compile_options(thread_locals_library PRIVATE -Wall -O2 -g)
program(thread_locals SOURCES thread_locals.c FLAGS -g)
target_link_libraries(thread_locals PRIVATE thread_locals_library)
program(thread_locals_static SOURCES thread_locals.c thread_locals_library.c LINK -static)
