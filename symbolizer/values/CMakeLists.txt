add_subdirectory(types)
add_subdirectory(locations)
add_subdirectory(conventions)
add_subdirectory(objects)
add_subdirectory(contents)

pmud_module(
  USES common expr expr/compile expr/ops proto symbolizer/dwarf symbolizer/values/contents
    symbolizer/values/conventions symbolizer/values/locations symbolizer/values/objects
    symbolizer/values/types trace)
