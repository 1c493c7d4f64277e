pmud_module(
  MAY_USE_BPF
  USES abi/bpf common daemon/engine
  PRIVATE PkgConfig::libbpf)
