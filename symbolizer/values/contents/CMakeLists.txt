pmud_module(
  USES abi common expr/compile expr/ops proto symbolizer/dwarf symbolizer/values/locations
    symbolizer/values/objects symbolizer/values/types trace)
