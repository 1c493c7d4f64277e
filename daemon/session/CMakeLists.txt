pmud_module(pmud_session
  SOURCES
    async_channel.cc code_file.cc frame_table.cc mapped_files.cc passed_files.cc sample_stream.cc
    session.cc stack_walk.cc symbolizer_client.cc task.cc trace_plan.cc unwinder.cc
  USES pmud_capture Threads::Threads)
