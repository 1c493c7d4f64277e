pmud_module(pmud_client
  SOURCES
    cgroup.cc command_line.cc daemon_link.cc debuginfod.cc file_finder.cc inspect.cc live_trace.cc
    option_values.cc output.cc system_lookup.cc target_command.cc trace_request.cc value_options.cc
    commands/doctor.cc commands/events.cc commands/explain.cc commands/list.cc commands/probe.cc
    commands/record.cc commands/replay.cc
    views/folded.cc views/histogram.cc views/json.cc views/json_parts.cc views/measures.cc
    views/perf.cc views/shown_stack.cc views/stat_json.cc views/stat_text.cc views/table.cc
    views/text.cc views/text_parts.cc views/top.cc views/totals_view.cc views/value_text.cc
    views/view.cc
  USES pmud_common
  PRIVATE CLI11::CLI11)

add_executable(pmuclient main.cc)
target_link_libraries(pmuclient PRIVATE pmud_client)
