pmud_module(
  USES client/analysis client/analysis/probes client/views/parts common trace trace/totals)
