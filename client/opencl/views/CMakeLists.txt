pmud_module(
  USES client/opencl/calls client/views client/views/events client/views/parts common)
