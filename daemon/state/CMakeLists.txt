pmud_module(
  USES common daemon/access daemon/async daemon/symbols proto
  PRIVATE pmud_daemon_log)
