# Each module uses only those above it. The uprobe engine uses the first too.
add_subdirectory(memory)
add_subdirectory(ptrace)
add_subdirectory(agent)
add_subdirectory(process)
add_subdirectory(control)
add_subdirectory(choice)
add_subdirectory(session)

pmud_module(USES daemon/engine PRIVATE pmud_daemon_engine_patch_session)
