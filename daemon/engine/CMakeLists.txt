pmud_module(
  USES common daemon/plan daemon/stacks)

add_subdirectory(leases)
add_subdirectory(uprobe)
