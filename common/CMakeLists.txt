pmud_module(
  LIBRARIES fmt::fmt
  PRIVATE PkgConfig::libutf8proc)

add_subdirectory(os)
