pmud_module(
  USES client/views/parts common expr trace)
