pmud_module(
  USES client/views client/views/parts client/views/why common trace/totals
  LIBRARIES Boost::headers)
