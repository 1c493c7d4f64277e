pmud_module(
  USES client/views/parts client/views/profile common)
