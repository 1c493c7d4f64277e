pmud_module(
  USES abi common proto symbolizer/arch symbolizer/elf symbolizer/names
  PRIVATE ${DISASSEMBLER})
