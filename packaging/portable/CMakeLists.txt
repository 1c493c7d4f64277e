# The programs of the portable archive. They are the ordinary build's objects, linked with start.c.
set(loader_for_x86 ld-linux-x86-64.so.2)
set(loader_for_arm64 ld-linux-aarch64.so.1)
add_library(pmud_portable_start OBJECT start.c start_${PMUD_ARCH}.S)
target_compile_definitions(pmud_portable_start PRIVATE
  _GNU_SOURCE PMUD_LOADER_FROM_BIN="../lib/pmud/${loader_for_${PMUD_ARCH}}")
target_compile_options(pmud_portable_start PRIVATE
  -O2 -Wall -Wextra -Wshadow -fPIE -ffreestanding -fno-stack-protector)

add_custom_target(portable DEPENDS pmud_opencl_layer)
foreach(program pmud pmuclient)
  add_executable(portable_${program} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${program}>)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  target_link_libraries(portable_${program} PRIVATE pmud_portable_start ${libraries})
  # Unlike a RUNPATH, an RPATH holds for the libraries' libraries, and comes before LD_LIBRARY_PATH.
  target_link_options(portable_${program} PRIVATE
    -pie -s LINKER:--no-dynamic-linker,--entry=pmud_start,--disable-new-dtags)
  set_target_properties(portable_${program} PROPERTIES
    OUTPUT_NAME ${program} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/portable LINKER_LANGUAGE CXX
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib/pmud")
  add_dependencies(portable_${program} ${program})
  add_dependencies(portable portable_${program})
endforeach()
