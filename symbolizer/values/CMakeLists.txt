pmud_module(
  USES common expr proto symbolizer/arch symbolizer/dwarf symbolizer/names symbolizer/usdt trace)
