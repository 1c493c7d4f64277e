pmud_module(
  MAY_USE_BPF
  USES abi/bpf common common/os daemon/access daemon/bpf daemon/engine daemon/plan daemon/stacks
  PRIVATE pmud_bpf pmud_daemon_threads PkgConfig::libbpf)
