pmud_module(
  USES abi common common/os daemon/access daemon/state daemon/symbols daemon/threads expr proto
    trace)
