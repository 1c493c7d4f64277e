# For the tests of the daemon under load, and of the upkeep of probes.
program(exec_chain SOURCES exec_chain.c)
program(recompiling SOURCES recompiling.c)
program(short_threads SOURCES short_threads.c)
program(sum_of_ones SOURCES sum_of.c FLAGS -DTERM=1)
program(sum_of_twos SOURCES sum_of.c FLAGS -DTERM=2)
program(without_openat2 SOURCES without_openat2.c)

add_library(failing_system MODULE failing_system.c)
target_compile_options(failing_system PRIVATE -Wall -O2)
add_dependencies(test_programs failing_system)
