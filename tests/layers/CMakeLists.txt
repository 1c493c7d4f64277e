# Tests that the build refuses what would break the layers, and says what it lacks.

# The include paths of a module, with those that it inherits.
function(include_paths_of result folder)
  pmud_targets_of(target ${folder})
  set(${result} "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>" PARENT_SCOPE)
endfunction()

include_paths_of(bpf_paths daemon/bpf)
foreach(module session plan)
  include_paths_of(paths daemon/${module})
  add_test(NAME unit.Build.RefusesBpfHeadersIn/${module}
    COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DROOT=${PROJECT_SOURCE_DIR}
      "-DPATHS=${paths}" "-DBPF_PATHS=${bpf_paths}" -P ${CMAKE_CURRENT_SOURCE_DIR}/bpf_headers.cmake)
endforeach()

function(layers_test name fault expected)
  add_test(NAME unit.Build.${name}
    COMMAND ${CMAKE_COMMAND} -DFAULT=${fault} -P ${CMAKE_CURRENT_SOURCE_DIR}/three_modules.cmake)
  set_tests_properties(unit.Build.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
endfunction()
layers_test(AcceptsLayers none "the layers are accepted")
layers_test(RefusesACycle cycle "form a cycle:[ \n]+top -> middle -> bottom -> top")
layers_test(RefusesAHiddenModule leak "NEVER_SEES names:[ \n]+top -> middle -> bottom")

add_test(NAME unit.Build.NamesAllThatIsMissing
  COMMAND ${CMAKE_COMMAND} --fresh -S ${PROJECT_SOURCE_DIR} -B missing -G ${CMAKE_GENERATOR}
    -DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF)
set_tests_properties(unit.Build.NamesAllThatIsMissing PROPERTIES
  ENVIRONMENT PKG_CONFIG_LIBDIR=${CMAKE_CURRENT_BINARY_DIR}
  PASS_REGULAR_EXPRESSION "Install these.* fmt .* libbpf 1.1 or later .* Protobuf .* libiberty")
