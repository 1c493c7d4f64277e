pmud_module(
  USES client/output client/views client/views/parts client/views/why common trace)
