pmud_module(
  USES common common/os daemon/access daemon/async daemon/config daemon/engine/uprobe daemon/files daemon/log daemon/plan
    daemon/session daemon/stacks daemon/standing daemon/state daemon/symbols expr proto
    trace/windows
  LIBRARIES PkgConfig::libsystemd)
