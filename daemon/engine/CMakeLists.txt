pmud_module(
  USES abi/bpf common daemon/plan daemon/stacks)

add_subdirectory(leases)
add_subdirectory(uprobe)
