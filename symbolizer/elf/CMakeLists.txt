pmud_module(
  USES common common/os symbolizer/arch
  LIBRARIES PkgConfig::libdw
  PRIVATE LibLZMA::LibLZMA PkgConfig::libzstd ZLIB::ZLIB)
