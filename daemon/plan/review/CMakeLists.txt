pmud_module(
  USES common common/os daemon/access daemon/async daemon/files daemon/symbols proto
  PRIVATE pmud_daemon_engine_patch_memory)
