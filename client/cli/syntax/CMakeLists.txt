# CLI11 is slow to compile, so this module has only the one source file that needs it.
pmud_module(
  USES common
  PRIVATE CLI11::CLI11)
