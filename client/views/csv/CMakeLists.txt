pmud_module(
  USES client/views client/views/diff client/views/parts client/views/totals common trace)
