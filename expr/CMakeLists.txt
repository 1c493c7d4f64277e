pmud_module(
  USES common proto)

add_subdirectory(ops)
