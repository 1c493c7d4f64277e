pmud_module(
  USES client/targets common)
