pmud_module(
  USES common proto symbolizer/arch symbolizer/elf symbolizer/names
  LIBRARIES PkgConfig::libdw)
