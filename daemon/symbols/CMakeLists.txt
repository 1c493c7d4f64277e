pmud_module(
  USES abi common common/os daemon/access daemon/async daemon/files proto
  PRIVATE pmud_daemon_log pmud_expr pmud_trace)
