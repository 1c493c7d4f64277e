add_custom_command(OUTPUT node_modules/speedscope/package.json
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/package.json
          ${CMAKE_CURRENT_SOURCE_DIR}/package-lock.json .
  COMMAND npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch node_modules/speedscope/package.json
  DEPENDS package.json package-lock.json)
# It needs the network, so only scripts/test asks for it.
add_custom_target(speedscope DEPENDS node_modules/speedscope/package.json)

foreach(test page_test.Page page_test.Selections
    formats_test.Pprof formats_test.Speedscope formats_test.ExampleClient
    top_test.Top tutorial_test.Tutorial docs_test.Docs)
  python_test(readers ${test})
endforeach()
