pmud_module(
  USES abi daemon/engine daemon/engine/patch/memory daemon/engine/patch/ptrace
  PRIVATE pmud_agent)
