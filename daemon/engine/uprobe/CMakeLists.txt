add_subdirectory(kernel)
add_subdirectory(ring)
add_subdirectory(gate)
add_subdirectory(placement)
add_subdirectory(calls)

pmud_module(
  USES common/os daemon/bpf daemon/engine daemon/engine/uprobe/kernel daemon/engine/uprobe/placement
    daemon/engine/uprobe/ring daemon/plan daemon/state daemon/threads/bpf proto
  PRIVATE pmud_abi pmud_common pmud_daemon_engine_uprobe_calls pmud_daemon_stacks_mappings)
