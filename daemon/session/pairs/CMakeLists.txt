pmud_module(
  USES abi common daemon/engine daemon/plan proto trace
  LIBRARIES Boost::headers
  PRIVATE pmud_common_os
  NEVER_SEES abi/bpf daemon/bpf)
