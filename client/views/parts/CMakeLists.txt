pmud_module(
  USES client/output common trace
  PRIVATE PkgConfig::RapidJSON)
