pmud_module(
  USES proto symbolizer/arch symbolizer/dwarf symbolizer/elf symbolizer/names)
