# The flame graph's page is compiled in, with its style and its script.
foreach(kind css js html)
  set(part ${CMAKE_CURRENT_SOURCE_DIR}/views/page/page.${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
  file(READ ${part} page_${kind})
endforeach()
string(CONFIGURE "${page_html}" page_html @ONLY)
configure_file(views/page/page.h.in include/generated/page.h @ONLY)

pmud_module(pmud_client
  SOURCES
    cgroup.cc code_copiers.cc command_line.cc daemon_link.cc debuginfod.cc file_finder.cc
    filter_term.cc flight_recorder.cc frame_window.cc inspect.cc kept_totals.cc live_trace.cc
    option_conflicts.cc option_values.cc output.cc printer.cc progress_bar.cc sample_filter.cc
    target_command.cc trace_request.cc unused_options.cc value_options.cc
    commands/attach.cc commands/diff.cc commands/doctor.cc commands/events.cc commands/explain.cc commands/list.cc
    commands/opencl.cc commands/probe.cc commands/record.cc commands/replay.cc commands/sessions.cc
    opencl/api.cc opencl/base_view.cc opencl/details.cc opencl/error_names.cc opencl/json.cc
    opencl/kernel_names.cc opencl/program_dump.cc opencl/text.cc opencl/timeline.cc opencl/tracker.cc
    replay/merged_header.cc replay/playback.cc replay/player.cc replay/recording.cc
    replay/end_finder.cc replay/selection.cc
    views/call_tree.cc views/changes.cc views/changes_json.cc views/changes_text.cc
    views/flame_graph.cc views/folded.cc views/histogram.cc views/info.cc views/json.cc
    views/json_parts.cc views/make_view.cc views/measures.cc views/perf.cc views/perfetto.cc
    views/nested_calls.cc views/pprof.cc views/profile.cc views/shown_stack.cc views/stat_json.cc views/stat_text.cc
    views/table.cc views/text.cc views/text_parts.cc views/top.cc views/totals_view.cc
    views/trace_events.cc views/value_text.cc views/view.cc
  USES pmud_common
  PRIVATE CLI11::CLI11 OpenCL::Headers ZLIB::ZLIB)
target_include_directories(pmud_client PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)

add_executable(pmuclient main.cc)
target_link_libraries(pmuclient PRIVATE pmud_client)
