add_subdirectory(review)

pmud_module(
  USES abi common common/os daemon/access daemon/files daemon/plan/review daemon/state daemon/symbols daemon/threads expr proto
    trace)
