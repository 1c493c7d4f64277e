pmud_module(
  USES client/cli client/output client/views/parts common trace)

add_subdirectory(parts)
add_subdirectory(events)
add_subdirectory(totals)
add_subdirectory(profile)
add_subdirectory(diff)
