pmud_module(pmud_capture
  SOURCES
    bpf_object.cc counter_event.cc kernel_types.cc mapping_history.cc mapping_tracker.cc
    perf_event.cc programs.cc ring_reader.cc stack_copy.cc uprobe_links.cc uprobe_source.cc
    write_guard.cc
  USES pmud_common pmud_bpf Threads::Threads)
