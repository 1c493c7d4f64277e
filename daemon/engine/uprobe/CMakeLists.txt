pmud_module(
  MAY_USE_BPF
  USES abi common common/os daemon/access daemon/engine daemon/engine/leases daemon/plan
    daemon/session daemon/stacks daemon/state daemon/threads
  PRIVATE PkgConfig::libbpf pmud_bpf)
