pmud_module(pmud_session
  SOURCES
    async_channel.cc call_keeper.cc code_file.cc exit_planner.cc frame_table.cc jit_names.cc
    loaded_files.cc local_trace.cc mapped_files.cc named_stacks.cc origin.cc passed_files.cc
    probe_plan.cc running_code.cc sample_batch.cc sample_stream.cc services.cc session.cc
    session_table.cc shadow_stacks.cc site_review.cc site_vetting.cc spec_question.cc stack_walk.cc
    symbolizer_client.cc symbolizer_pool.cc task.cc trace_plan.cc unwinder.cc value_plan.cc
  USES pmud_capture Threads::Threads)
