pmud_module(
  USES abi common expr/compile proto symbolizer/dwarf)
