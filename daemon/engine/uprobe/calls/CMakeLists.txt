pmud_module(
  MAY_USE_BPF
  USES abi daemon/engine/uprobe daemon/bpf daemon/engine/uprobe/kernel daemon/engine/uprobe/ring daemon/engine/uprobe/placement
    common common/os daemon/access daemon/engine daemon/engine/leases daemon/plan
    daemon/session daemon/stacks daemon/state daemon/threads
  PRIVATE PkgConfig::libbpf pmud_bpf)
