pmud_module(
  USES client/connection client/filter client/formats client/opencl/calls client/output
    client/targets client/targets/search
    client/terminal client/views common common/os trace trace/windows)
