pmud_module(
  USES abi common expr/compile expr/ops proto symbolizer/values/locations symbolizer/values/types
    trace)
