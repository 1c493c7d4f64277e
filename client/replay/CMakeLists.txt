add_subdirectory(reading)

pmud_module(
  USES client/filter client/formats client/output client/replay/reading client/views
    client/views/parts common common/os expr)
