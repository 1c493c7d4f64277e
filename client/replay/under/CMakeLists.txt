pmud_module(
  USES client/replay/reading client/views client/views/parts common common/os expr trace
  LIBRARIES Boost::headers)
