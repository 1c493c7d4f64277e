pmud_module(
  USES common expr/ops proto symbolizer/values/locations symbolizer/values/types trace)
