pmud_module(
  USES common proto symbolizer/arch symbolizer/dwarf symbolizer/module symbolizer/names
    symbolizer/values
  PRIVATE pmud_abi PkgConfig::libdw)
