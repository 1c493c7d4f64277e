pmud_module(pmud_server
  SOURCES authorize.cc connection.cc diagnosis.cc queries.cc server.cc socket_file.cc
  USES pmud_session)
