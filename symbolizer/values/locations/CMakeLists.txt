pmud_module(
  USES abi common expr/ops proto symbolizer/arch symbolizer/dwarf symbolizer/names symbolizer/usdt
    symbolizer/values/types)
