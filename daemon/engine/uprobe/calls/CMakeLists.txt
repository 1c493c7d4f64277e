pmud_module(
  USES abi/bpf daemon/async daemon/engine daemon/engine/uprobe/kernel daemon/engine/uprobe/placement
    daemon/engine/uprobe/ring daemon/plan daemon/state daemon/threads/bpf
  PRIVATE pmud_abi pmud_common pmud_common_os pmud_daemon_bpf pmud_daemon_symbols)
