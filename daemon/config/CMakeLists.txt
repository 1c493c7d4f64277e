pmud_module(pmud_config
  SOURCES config.cc plain_text.cc table_reader.cc
  USES pmud_common
  PRIVATE pmud_capture PkgConfig::tomlplusplus)
