pmud_module()

add_subdirectory(bpf)
