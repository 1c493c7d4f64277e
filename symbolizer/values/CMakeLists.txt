add_subdirectory(types)
add_subdirectory(locations)
add_subdirectory(objects)

pmud_module(
  USES common expr expr/compile expr/ops proto symbolizer/dwarf symbolizer/values/locations
    symbolizer/values/objects symbolizer/values/types)
