pmud_module(
  USES common common/os symbolizer/arch
  PRIVATE LibLZMA::LibLZMA PkgConfig::libdw PkgConfig::libzstd ZLIB::ZLIB)
