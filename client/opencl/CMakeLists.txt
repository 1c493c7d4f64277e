pmud_module(
  USES client/output client/targets common)

add_subdirectory(calls)
add_subdirectory(views)
