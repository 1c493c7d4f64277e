pmud_module(
  MAY_USE_BPF
  USES abi/bpf common common/os daemon/bpf daemon/plan daemon/threads
  PRIVATE pmud_bpf PkgConfig::libbpf)
