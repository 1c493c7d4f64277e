pmud_module(pmud_server
  SOURCES authorize.cc backlog.cc connection.cc detached_session.cc diagnosis.cc queries.cc quotas.cc
    server.cc socket_file.cc
  USES pmud_fleet pmud_session
  PRIVATE PkgConfig::libsystemd)
