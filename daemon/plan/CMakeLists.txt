add_subdirectory(review)

pmud_module(
  USES abi common common/os daemon/access daemon/files daemon/state daemon/symbols daemon/threads
    expr expr/ops proto trace
  PRIVATE pmud_daemon_plan_review
  NEVER_SEES abi/bpf daemon/bpf)
