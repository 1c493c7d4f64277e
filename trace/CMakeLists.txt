pmud_module(
  USES common common/os proto
  LIBRARIES Boost::headers PkgConfig::libzstd
  PRIVATE ZLIB::ZLIB)

add_subdirectory(totals)
add_subdirectory(windows)
