# scripts/test --full sweep runs sweep.py, which needs this.
add_executable(planned_sites planned_sites.cc)
pmud_use(planned_sites symbolizer)

add_executable(compare_frames compare_frames.cc)
pmud_use(compare_frames symbolizer)
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libc.so.6
  OUTPUT_VARIABLE libc OUTPUT_STRIP_TRAILING_WHITESPACE)
add_test(NAME unit.Frames.FromCodeAgreeWithUnwindTables COMMAND compare_frames 95 ${libc})
