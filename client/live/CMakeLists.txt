pmud_module(
  USES client/cli client/filter client/formats client/opencl client/output client/targets client/views common
    common/os expr proto trace trace/windows)
