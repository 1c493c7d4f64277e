pmud_module(
  USES client/views/diff client/opencl client/views/events client/views/totals client/views/profile common expr)
