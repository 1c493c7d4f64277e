pmud_module(
  USES common)
