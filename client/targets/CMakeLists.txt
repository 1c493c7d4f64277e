pmud_module(
  USES client/connection client/output common common/os proto
  PRIVATE pmud_containers)

add_subdirectory(search)
