pmud_module(
  USES client/live client/replay/reading common trace)
