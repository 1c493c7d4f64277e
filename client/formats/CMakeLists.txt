pmud_module(
  USES client/opencl client/views/events client/views/totals client/views/profile common expr)
