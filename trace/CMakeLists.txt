pmud_module(
  USES common common/os proto
  LIBRARIES PkgConfig::libzstd
  PRIVATE ZLIB::ZLIB)

add_subdirectory(totals)
add_subdirectory(windows)
