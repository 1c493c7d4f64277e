pmud_module(
  USES common trace)
