pmud_module(
  USES common daemon/access
  PRIVATE pmud_common_os pmud_containers pmud_daemon_threads pmud_expr PkgConfig::tomlplusplus)
