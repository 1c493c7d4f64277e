pmud_module(
  USES abi common proto trace)
