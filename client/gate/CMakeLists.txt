pmud_module(
  USES client/output client/views client/views/diff client/views/parts client/views/totals common expr
    trace)
