pmud_module(
  USES client/cli client/live client/opencl client/output client/replay client/targets client/views
    client/views/diff client/views/parts client/views/profile common expr proto)
