pmud_module(
  USES client/views client/views/parts common trace trace/totals
  LIBRARIES Boost::headers)
