# Two types of one name in one program break it in silence, since the linker keeps only one copy of
# their inline functions. So one file includes every header, and the compiler finds such a pair.
set(product common expr trace symbolizer daemon client)
list(TRANSFORM product PREPEND ${PROJECT_SOURCE_DIR}/)
list(TRANSFORM product APPEND /*.h)
file(GLOB_RECURSE headers RELATIVE ${PROJECT_SOURCE_DIR} ${product})
list(FILTER headers EXCLUDE REGEX "_(x86|arm64)\\.h$")
if(NOT PMUD_ARCH STREQUAL x86)
  list(FILTER headers EXCLUDE REGEX "^daemon/engine/patch/.*/")
endif()
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT all_headers.cc CONTENT "${includes}")

add_library(all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cc)
get_property(modules GLOBAL PROPERTY pmud_modules)
target_link_libraries(all_headers PRIVATE ${modules} pmu_static)
