pmud_module(
  USES common common/os trace)
