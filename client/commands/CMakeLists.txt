pmud_module(
  USES client/leaks client/locks
    client/cli client/connection client/formats client/live client/opencl client/opencl/calls
    client/output client/replay client/targets client/views client/views/diff client/views/parts
    client/views/profile common expr trace)
