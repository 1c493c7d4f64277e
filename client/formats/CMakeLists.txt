pmud_module(
  USES client/leaks client/locks client/opencl client/opencl/views client/views client/views/csv
    client/views/diff client/views/events client/views/profile client/views/top client/views/totals
    client/views/tree common expr proto)
