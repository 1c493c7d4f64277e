pmud_module(
  USES daemon/access daemon/async daemon/symbols proto)
