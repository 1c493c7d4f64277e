pmud_module(
  USES client/connection client/output common common/os proto)

add_subdirectory(search)
