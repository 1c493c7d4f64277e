# CLI11 is slow to compile, so this module has only the source files that need it.
pmud_module(
  USES common
  PRIVATE CLI11::CLI11)
