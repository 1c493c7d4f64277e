add_subdirectory(syntax)

pmud_module(
  USES client/cli/syntax client/formats client/live client/opencl client/output client/replay
    client/targets client/targets/search client/terminal client/views common expr
    client/cluster client/leaks client/locks)
