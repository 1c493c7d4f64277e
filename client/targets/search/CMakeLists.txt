pmud_module(
  USES client/output client/targets common common/os proto)
