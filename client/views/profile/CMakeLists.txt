add_subdirectory(timeline)

# The flame graph's page is compiled in, with its style and its scripts. The scripts are written as
# modules, so that each says what it uses, but the page gets them as one. A module must therefore come
# after those whose constants it reads as it loads, and no two may have a private name in common.
set(scripts dom data text state stacks calls nesting selection figures search graph graph_input
  heat_grid heat_map heat_input table latency slow_calls page)
function(read_page_part name variable)
  set(part ${CMAKE_CURRENT_SOURCE_DIR}/page/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
  file(READ ${part} text)
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()
foreach(name ${scripts})
  read_page_part(script/${name}.js script)
  string(REGEX REPLACE "\nimport [^\n]*" "" script "${script}")
  string(REPLACE "\nexport " "\n" script "${script}")
  string(APPEND page_js "${script}\n")
endforeach()
read_page_part(page.css page_css)
read_page_part(page.html page_html)
string(CONFIGURE "${page_html}" page_html @ONLY)
configure_file(page/page.h.in include/generated/page.h @ONLY)

pmud_module(
  USES client/views client/views/parts client/views/profile/timeline
    client/views/totals client/views/why common expr proto trace/totals
  PRIVATE ZLIB::ZLIB)
target_include_directories(pmud_client_views_profile PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
