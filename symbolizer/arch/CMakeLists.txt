pmud_module(
  USES common
  LIBRARIES ${DISASSEMBLER})
