pmud_module(
  USES client/views client/views/diff client/views/parts client/views/totals client/views/why
    common trace)
