pmud_module(
  PRIVATE pmud_common pmud_common_os)
