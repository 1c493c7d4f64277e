pmud_module(
  USES abi common common/os daemon/access daemon/async daemon/engine/leases expr proto)
