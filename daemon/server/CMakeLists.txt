pmud_module(
  USES common common/os daemon/access daemon/async daemon/files daemon/session daemon/state proto
    trace/windows
  PRIVATE pmud_daemon_config pmud_daemon_engine_builtin pmud_daemon_log pmud_daemon_standing
    pmud_expr PkgConfig::libsystemd)
