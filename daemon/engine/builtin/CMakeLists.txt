pmud_module(
  USES daemon/engine
  PRIVATE pmud_daemon_engine_patch pmud_daemon_engine_uprobe pmud_daemon_engine_uprobe_gate
    pmud_daemon_threads_bpf pmud_daemon_why_bpf)
