pmud_module(
  USES abi common daemon/async daemon/plan daemon/stacks daemon/state daemon/threads trace)

add_subdirectory(leases)
add_subdirectory(patch)
add_subdirectory(uprobe)
add_subdirectory(builtin)
