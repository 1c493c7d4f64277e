# Runs at install time, since only then is the prefix known.
set(bin ${CMAKE_INSTALL_PREFIX}/bin)
set(etc ${CMAKE_INSTALL_PREFIX}/etc)
if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
  set(etc /etc)
endif()

set(unit $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/systemd/system/pmud.service)
configure_file(${CMAKE_CURRENT_LIST_DIR}/pmud.service.in ${unit} @ONLY NO_SOURCE_PERMISSIONS)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_PREFIX}/lib/systemd/system/pmud.service)

if(NOT EXISTS $ENV{DESTDIR}${etc}/pmud/pmud.toml)
  file(INSTALL ${CMAKE_CURRENT_LIST_DIR}/pmud.toml DESTINATION ${etc}/pmud)
endif()
