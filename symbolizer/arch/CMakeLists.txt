pmud_module(
  USES common
  PRIVATE ${DISASSEMBLER})
