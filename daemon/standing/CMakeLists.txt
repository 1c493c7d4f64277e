pmud_module(
  USES common common/os daemon/async daemon/config daemon/log daemon/plan daemon/session daemon/state trace
    trace/totals)
