pmud_module(
  USES client/views client/views/parts common common/os trace
  LIBRARIES Boost::headers)
