# The flame graph's page is compiled in, with its style and its script.
foreach(kind css js html)
  set(part ${CMAKE_CURRENT_SOURCE_DIR}/page/page.${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
  file(READ ${part} page_${kind})
endforeach()
string(CONFIGURE "${page_html}" page_html @ONLY)
configure_file(page/page.h.in include/generated/page.h @ONLY)

pmud_module(
  USES client/views client/views/parts client/views/totals common expr proto trace/totals
  PRIVATE ZLIB::ZLIB)
target_include_directories(pmud_client_views_profile PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
