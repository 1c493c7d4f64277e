pmud_module(
  USES common symbolizer/arch symbolizer/elf
  PRIVATE PkgConfig::libdw)
