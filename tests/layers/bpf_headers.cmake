# Checks that no BPF header compiles with PATHS, the include paths of a module. BPF_PATHS are those
# of a module that may use BPF.
cmake_minimum_required(VERSION 3.25)

# Sets `errors` to what the compiler says of a file that includes `header`, if it fails. `stage` is
# the option that says how far it goes.
function(compile errors stage header)
  list(TRANSFORM ARGN PREPEND -I OUTPUT_VARIABLE flags)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E echo "#include <${header}>"
    COMMAND ${COMPILER} -std=gnu++20 ${flags} ${stage} -x c++ -
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE said)
  if(status EQUAL 0)
    set(${errors} "" PARENT_SCOPE)
  else()
    set(${errors} "status ${status}: ${said}" PARENT_SCOPE)
  endif()
endfunction()

compile(errors -fsyntax-only daemon/plan/instrumentation.h ${PATHS})
if(errors)
  message(FATAL_ERROR "a header that the module may use does not compile: ${errors}")
endif()

file(GLOB own_headers RELATIVE ${ROOT} ${ROOT}/abi/bpf/*.h ${ROOT}/daemon/bpf/*.h)
if(NOT own_headers MATCHES "abi/bpf/.*daemon/bpf/")
  message(FATAL_ERROR "abi/bpf or daemon/bpf has moved. Name the new folder in this test.")
endif()
foreach(header bpf/bpf.h bpf/btf.h bpf/libbpf.h linux/bpf.h linux/btf.h probe.skel.h ${own_headers})
  compile(errors -M ${header} ${BPF_PATHS})
  if(errors)
    message(SEND_ERROR "${header} is refused even where BPF is allowed: ${errors}")
  endif()
  compile(errors -M ${header} ${PATHS})
  if(NOT errors MATCHES "may not use BPF|${header}(: No such file|' file not found)")
    message(SEND_ERROR "${header} is not refused as a BPF header. ${errors}")
  endif()
endforeach()
