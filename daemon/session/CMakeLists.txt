add_subdirectory(pairs)

pmud_module(
  USES daemon/async daemon/engine daemon/plan daemon/session/pairs daemon/stacks daemon/state
    daemon/threads daemon/why trace
  PRIVATE pmud_common pmud_containers
  NEVER_SEES abi/bpf daemon/bpf)
