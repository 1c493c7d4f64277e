# Debian's Python, for its selenium and protobuf.
find_program(SYSTEM_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED)

add_custom_command(OUTPUT node_modules/speedscope/package.json
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/package.json
          ${CMAKE_CURRENT_SOURCE_DIR}/package-lock.json .
  COMMAND npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch node_modules/speedscope/package.json
  DEPENDS package.json package-lock.json)
# It needs the network, so only scripts/test asks for it.
add_custom_target(speedscope DEPENDS node_modules/speedscope/package.json)

foreach(test page_test.Page formats_test.Pprof formats_test.Speedscope formats_test.ExampleClient)
  add_test(NAME readers.${test}
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate ${SYSTEM_PYTHON} -B -m unittest -v ${test}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(readers.${test} PROPERTIES TIMEOUT 600 ENVIRONMENT PMUD_BUILD=${PROJECT_BINARY_DIR})
endforeach()
