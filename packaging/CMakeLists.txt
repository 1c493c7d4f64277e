# What cmake --install and the Debian package hold, besides libpmu.
include(GNUInstallDirs)
add_subdirectory(portable)

# pmuclient finds the daemon and the layer from its own path, as in the build folder.
install(TARGETS pmud pmuclient DESTINATION bin)
install(PROGRAMS $<TARGET_FILE_DIR:pmuclient>/kubectl-pmud DESTINATION bin)
install(DIRECTORY kubernetes DESTINATION ${CMAKE_INSTALL_DATADIR}/pmud)
install(TARGETS pmud_opencl_layer DESTINATION lib)
install(FILES ../proto/control.proto ../proto/trace.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/pmud/proto)
install(FILES ../README.md TYPE DOC)
install(FILES ../proto/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/proto)
install(DIRECTORY ../docs ../examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES pmud.socket DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME pmud.conf)
install(SCRIPT install_service.cmake)

# These come from the programs' --help, so the programs must be able to run.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT help/made
    COMMAND ${SYSTEM_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/from_help.py $<TARGET_FILE_DIR:pmud> help
    COMMAND ${CMAKE_COMMAND} -E touch help/made
    DEPENDS from_help.py pmud pmuclient)
  add_custom_target(manuals ALL DEPENDS help/made)
  set(help ${CMAKE_CURRENT_BINARY_DIR}/help)
  install(DIRECTORY ${help}/man/ TYPE MAN)
  install(DIRECTORY ${help}/bash/ DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(DIRECTORY ${help}/zsh/ DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The pmud project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "dynamic tracing daemon")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Shows each call of a function in any program, with its stack, arguments,\nduration and counters. Includes pmuclient and the counter library libpmu.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers, passwd, procps")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, libdebuginfod1")
set(scripts conffiles postinst postrm prerm shlibs triggers)
list(TRANSFORM scripts PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/ OUTPUT_VARIABLE CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
