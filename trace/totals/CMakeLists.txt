pmud_module(
  USES trace)
