pmud_module(
  USES client/opencl client/opencl/views client/views client/views/diff client/views/events
    client/views/profile client/views/top client/views/totals client/views/tree common expr proto
    client/leaks client/locks)
