add_subdirectory(mappings)

pmud_module(
  USES abi common daemon/async daemon/files daemon/stacks/mappings daemon/symbols
    proto trace)
