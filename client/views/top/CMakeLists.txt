pmud_module(
  USES client/terminal client/views client/views/parts client/views/totals common
  LIBRARIES Boost::headers)
