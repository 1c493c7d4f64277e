pmud_module(
  MAY_USE_BPF
  USES abi abi/bpf common common/os daemon/plan
  PRIVATE pmud_bpf pmud_daemon_stacks_mappings pmud_daemon_threads PkgConfig::libbpf)
