pmud_module(
  USES abi common expr/ops proto symbolizer/arch symbolizer/dwarf symbolizer/elf symbolizer/names symbolizer/usdt
    symbolizer/values/types)
