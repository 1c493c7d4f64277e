pmud_module(
  USES common common/os expr proto)
