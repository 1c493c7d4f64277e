pmud_module(pmud_capture
  SOURCES
    bpf_object.cc counter_event.cc file_lease.cc kernel_types.cc mapping_history.cc mapping_tracker.cc
    open_calls.cc open_gate.cc perf_event.cc piece_store.cc placement.cc programs.cc rights.cc ring_reader.cc roster.cc stack_copy.cc
    trial.cc uprobe_links.cc uprobe_source.cc vendor_events.cc write_guard.cc
  USES pmud_common pmud_bpf Threads::Threads
  PRIVATE pmu_static ${PFM})
