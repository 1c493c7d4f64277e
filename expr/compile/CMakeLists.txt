pmud_module(
  USES abi common expr expr/ops proto trace)
