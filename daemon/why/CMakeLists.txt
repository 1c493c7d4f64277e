pmud_module(
  USES abi common daemon/access daemon/async daemon/stacks trace
  LIBRARIES Boost::headers
  PRIVATE PkgConfig::libseccomp)

add_subdirectory(bpf)
