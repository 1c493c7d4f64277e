# Each module uses only those above it. The uprobe engine uses the first too.
add_subdirectory(memory)
if(PMUD_ARCH STREQUAL x86)
  add_subdirectory(ptrace)
  add_subdirectory(agent)
  add_subdirectory(process)
  add_subdirectory(control)
  add_subdirectory(choice)
  add_subdirectory(session)
  set(for_this_processor pmud_daemon_engine_patch_session)
endif()

pmud_module(USES daemon/engine PRIVATE ${for_this_processor})
