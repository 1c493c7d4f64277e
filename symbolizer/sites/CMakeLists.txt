pmud_module(
  USES abi common proto symbolizer/arch symbolizer/dwarf symbolizer/elf symbolizer/names
  LIBRARIES PkgConfig::libdw
  PRIVATE ${DISASSEMBLER})
