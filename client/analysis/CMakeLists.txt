pmud_module(
  USES client/views client/views/parts client/views/profile common trace)

add_subdirectory(probes)
