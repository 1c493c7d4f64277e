pmud_module(
  MAY_USE_BPF
  USES daemon/bpf daemon/engine daemon/threads/bpf
  PRIVATE pmud_bpf pmud_daemon_engine_uprobe_kernel pmud_daemon_engine_uprobe_ring PkgConfig::libbpf)
