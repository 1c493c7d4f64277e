# See bpf/session.h for why no BPF function may have a larger frame.
set(PMUD_BPF_FRAME_LIMIT 48)

# Unrolled loops make the verifier slower, and it runs at the start of every trace.
set(PMUD_BPF_FLAGS
  -target bpf -mcpu=v3 -O2 -fno-unroll-loops -g -Wall -Werror
  -Wframe-larger-than=${PMUD_BPF_FRAME_LIMIT}
  -iquote ${PROJECT_SOURCE_DIR}
  -D__TARGET_ARCH_${PMUD_ARCH} -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
  -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# scripts/tidy.py gives clang-tidy the same flags.
list(JOIN PMUD_BPF_FLAGS "\n" flag_lines)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/bpf_flags.txt CONTENT "${flag_lines}\n")

# Compiles each NAME.bpf.c into a header, NAME.skel.h, that users of `target` include.
function(pmud_bpf_skeletons target)
  set(out ${PROJECT_BINARY_DIR}/generated/${target})
  file(MAKE_DIRECTORY ${out})
  foreach(source ${ARGN})
    get_filename_component(name ${source} NAME_WE)
    add_custom_command(
      OUTPUT ${out}/${name}.skel.h
      COMMAND ${CLANG} ${PMUD_BPF_FLAGS} -MD -MF ${name}.d -MT ${out}/${name}.skel.h
              -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.full.o
      # Linking drops the DWARF and keeps the BTF.
      COMMAND ${BPFTOOL} gen object ${name}.o ${name}.full.o
      COMMAND ${BPFTOOL} gen skeleton ${name}.o name ${name}_bpf > ${name}.skel.h.new
      COMMAND ${CMAKE_COMMAND} -E rename ${name}.skel.h.new ${name}.skel.h
      DEPENDS ${source}
      DEPFILE ${out}/${name}.d
      WORKING_DIRECTORY ${out})
    list(APPEND headers ${out}/${name}.skel.h)
  endforeach()
  add_custom_target(${target}_skeleton DEPENDS ${headers})
  add_library(${target} INTERFACE)
  add_dependencies(${target} ${target}_skeleton)
  target_include_directories(${target} SYSTEM INTERFACE ${out})
  target_link_libraries(${target} INTERFACE PkgConfig::libbpf)
endfunction()
