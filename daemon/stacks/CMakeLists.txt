pmud_module(
  USES abi common common/os daemon/access daemon/async daemon/engine daemon/symbols daemon/threads
    proto trace)
