pmud_module(
  USES common common/os daemon/access daemon/threads expr
  LIBRARIES PkgConfig::tomlplusplus)
