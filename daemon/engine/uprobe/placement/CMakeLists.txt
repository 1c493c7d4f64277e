pmud_module(
  USES daemon/engine daemon/engine/leases daemon/engine/uprobe/kernel daemon/threads/bpf
  PRIVATE pmud_common pmud_common_os pmud_daemon_bpf pmud_daemon_engine_patch_memory)
