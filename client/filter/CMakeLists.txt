pmud_module(
  USES abi common expr expr/compile expr/ops proto trace)
