pmud_module(
  USES client/views client/views/parts common trace/totals
  LIBRARIES Boost::headers)
