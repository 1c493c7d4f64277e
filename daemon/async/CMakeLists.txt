pmud_module(
  USES common common/os
  LIBRARIES Threads::Threads
  PRIVATE pmud_daemon_log)
