pmud_module(
  USES common common/os proto symbolizer/arch symbolizer/dwarf symbolizer/elf
    symbolizer/frames symbolizer/names symbolizer/patches symbolizer/sites symbolizer/usdt
  LIBRARIES PkgConfig::libdw)
