pmud_module(
  USES client/cli client/cluster client/connection client/formats client/gate client/leaks client/live
    client/locks client/opencl client/opencl/calls
    client/output client/replay client/targets client/targets/search
    client/views client/views/diff client/views/parts
    client/views/profile common expr trace)
