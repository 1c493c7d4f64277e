pmud_module(
  USES common common/os daemon/threads expr
  LIBRARIES PkgConfig::tomlplusplus)
