pmud_module(
  USES client/output trace)
