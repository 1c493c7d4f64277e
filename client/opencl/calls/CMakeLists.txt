pmud_module(
  USES client/opencl client/output client/views/parts common common/os trace
  PRIVATE OpenCL::Headers)
