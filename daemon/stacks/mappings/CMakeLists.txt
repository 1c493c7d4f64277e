pmud_module(
  USES common common/os daemon/access daemon/async daemon/files daemon/threads)
