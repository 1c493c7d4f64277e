# This folder parses expressions. compile/ checks them and turns them into ops, and ops/ builds and
# runs those.
pmud_module(
  USES common proto)

add_subdirectory(ops)
add_subdirectory(compile)
