pmud_module(
  USES common expr/ops proto symbolizer/arch symbolizer/dwarf symbolizer/names
    symbolizer/values/types)
