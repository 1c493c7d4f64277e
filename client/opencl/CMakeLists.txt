pmud_module(
  USES client/live client/output client/views client/views/events client/views/parts common
    common/os trace
  PRIVATE OpenCL::Headers)
