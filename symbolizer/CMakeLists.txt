add_subdirectory(arch)
add_subdirectory(elf)
add_subdirectory(names)
add_subdirectory(dwarf)
add_subdirectory(sites)
add_subdirectory(values)
add_subdirectory(specs)

pmud_module(
  USES common common/os expr proto symbolizer/specs
  PRIVATE PkgConfig::libseccomp)
