add_subdirectory(mappings)

pmud_module(
  USES abi common common/os daemon/access daemon/files daemon/stacks/mappings daemon/async daemon/engine daemon/symbols daemon/threads
    proto trace)
