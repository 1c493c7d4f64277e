add_subdirectory(mappings)
add_subdirectory(python)

pmud_module(
  USES abi common daemon/async daemon/files daemon/stacks/mappings daemon/stacks/python
    daemon/symbols proto trace)
