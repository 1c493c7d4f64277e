add_subdirectory(merging)

pmud_module(
  USES client/cluster/merging client/live client/output client/replay/reading common common/os expr
    trace)
