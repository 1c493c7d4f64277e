add_subdirectory(parts)

pmud_module(
  USES client/output client/views/parts common trace)

add_subdirectory(why)
add_subdirectory(events)
add_subdirectory(totals)
add_subdirectory(top)
add_subdirectory(profile)
add_subdirectory(tree)
add_subdirectory(diff)
add_subdirectory(csv)
