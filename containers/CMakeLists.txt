add_subdirectory(runtimes)

pmud_module(
  USES common common/os
  PRIVATE pmud_containers_runtimes)
