pmud_module(
  MAY_USE_BPF
  USES abi common common/os
  PRIVATE ${PFM} PkgConfig::libbpf pmu_static)
