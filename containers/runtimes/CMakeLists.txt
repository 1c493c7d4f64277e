pmud_module(
  USES common common/os
  PRIVATE Boost::headers PkgConfig::libnghttp2 PkgConfig::RapidJSON PkgConfig::tomlplusplus pmud_proto)
