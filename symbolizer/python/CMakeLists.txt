pmud_module(
  USES proto symbolizer/elf symbolizer/names
  PRIVATE pmud_abi pmud_common pmud_symbolizer_arch PkgConfig::libdw PkgConfig::libutf8proc)
