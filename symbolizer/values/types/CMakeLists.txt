pmud_module(
  USES common proto symbolizer/dwarf)
