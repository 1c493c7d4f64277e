pmud_module(
  MAY_USE_BPF
  USES abi daemon/bpf daemon/engine/uprobe/kernel daemon/engine/uprobe/ring daemon/engine/uprobe/placement daemon/engine/uprobe/calls
    common common/os daemon/access daemon/engine daemon/engine/leases daemon/plan
    daemon/session daemon/stacks daemon/state daemon/threads
  PRIVATE PkgConfig::libbpf pmud_bpf)

add_subdirectory(kernel)
add_subdirectory(ring)
add_subdirectory(placement)
add_subdirectory(calls)
