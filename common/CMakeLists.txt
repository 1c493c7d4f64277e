pmud_module(
  USES proto
  LIBRARIES Boost::headers fmt::fmt)

add_subdirectory(os)
