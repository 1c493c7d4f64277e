pmud_module(
  USES client/output client/views client/views/parts common trace
  LIBRARIES Boost::headers)
