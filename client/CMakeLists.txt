# Each module uses only those above it. Only cli and commands know the command line.
add_subdirectory(output)      # Write to stdout, a file or stderr.
add_subdirectory(terminal)    # Draw on the whole terminal, and take its keys.
add_subdirectory(views)       # Show a trace, live or replayed.
add_subdirectory(filter)      # Decide an expression from a sample.
add_subdirectory(connection)  # Talk to the daemon.
add_subdirectory(targets)     # Find and open files and processes.
add_subdirectory(opencl)      # Choose probes on OpenCL, and interpret their samples.
add_subdirectory(analysis)    # What leaks and locks have in common.
add_subdirectory(leaks)       # Choose probes on allocators, and find the blocks that remain.
add_subdirectory(locks)       # Choose probes on locks, and find the waits and their holders.
add_subdirectory(formats)     # The table of output formats.
add_subdirectory(live)        # Run a live trace.
add_subdirectory(replay)      # Read, merge and select from recordings.
add_subdirectory(cluster)     # Run a live trace on the nodes of a cluster, and merge their streams.
add_subdirectory(gate)        # Judge two recordings by the rules of --fail-if.
add_subdirectory(cli)         # Parse the command line into the struct of one command.
add_subdirectory(commands)    # Run each command.

add_executable(pmuclient main.cc)
pmud_use(pmuclient client/commands)
# kubectl runs the program of this name for "kubectl pmud".
add_custom_command(TARGET pmuclient POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink pmuclient $<TARGET_FILE_DIR:pmuclient>/kubectl-pmud)
