pmud_module(
  USES client/cli client/filter client/formats client/output client/views client/views/parts common common/os expr
    proto trace)
