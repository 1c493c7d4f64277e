program(pairs SOURCES pairs.c)
program(viewed SOURCES viewed.c FLAGS -g)

# It has the real loader's name, so it lies in a folder of its own.
add_library(mock_loader SHARED mock_loader.c)
target_compile_options(mock_loader PRIVATE -Wall -O2)
set_target_properties(mock_loader PROPERTIES
  OUTPUT_NAME OpenCL SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PMUD_TEST_PROGRAMS}/mock_loader)
program(on_mock_loader SOURCES on_mock_loader.c FLAGS -g)
target_link_libraries(on_mock_loader PRIVATE mock_loader)
