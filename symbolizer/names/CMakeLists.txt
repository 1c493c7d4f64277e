pmud_module(
  USES common symbolizer/elf
  PRIVATE ${LIBERTY} PkgConfig::libdw)
