add_subdirectory(reading)
add_subdirectory(under)

pmud_module(
  USES client/filter client/formats client/output client/replay/reading client/replay/under
    client/views client/views/parts common common/os expr)
