pmud_module(
  USES common common/os
  LIBRARIES Threads::Threads)
