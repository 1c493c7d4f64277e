pmud_module(
  USES client/output common common/os
  PRIVATE PkgConfig::ncursesw)
