pmud_module(
  USES common common/os daemon/access daemon/files)
