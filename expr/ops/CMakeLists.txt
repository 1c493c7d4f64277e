pmud_module(
  USES common proto)
