pmud_module(
  USES common proto symbolizer/dwarf symbolizer/elf symbolizer/names symbolizer/sites
    symbolizer/values
  LIBRARIES PkgConfig::libdw)
