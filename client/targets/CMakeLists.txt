pmud_module(
  USES client/cli client/live client/output common common/os proto)
