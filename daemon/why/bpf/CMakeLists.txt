pmud_module(
  MAY_USE_BPF
  USES common daemon/plan daemon/threads/bpf daemon/why
  PRIVATE pmud_abi_bpf pmud_bpf pmud_daemon_bpf pmud_daemon_threads PkgConfig::libbpf)
