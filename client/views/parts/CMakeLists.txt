pmud_module(
  USES client/output common trace
  PRIVATE PkgConfig::RapidJSON PkgConfig::libutf8proc)

if(PMUD_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_compile_options(pmud_client_views_parts
    PRIVATE -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/ubsan-ignore.txt)
endif()
