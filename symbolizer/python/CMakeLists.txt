pmud_module(
  USES proto symbolizer/elf
  PRIVATE pmud_abi pmud_common PkgConfig::libdw PkgConfig::libutf8proc)
