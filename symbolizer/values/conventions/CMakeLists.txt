pmud_module(
  USES abi common expr/ops proto symbolizer/arch symbolizer/dwarf symbolizer/values/locations
    symbolizer/values/types)
