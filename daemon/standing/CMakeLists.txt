pmud_module(
  USES common containers daemon/async daemon/config daemon/files daemon/plan daemon/state trace trace/totals
  PRIVATE pmud_common_os pmud_daemon_log pmud_daemon_session)
