// pmuclient attach and stop: show a session that was started with --detach.
#include "client/cli/command_line.h"
#include "client/cli/unused_options.h"
#include "client/commands/commands.h"
#include "client/formats/check_view.h"
#include "client/formats/formats.h"
#include "client/live/live_trace.h"
#include "client/live/printer.h"
#include "client/output/output.h"
#include "client/replay/kept_totals.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// Returns the view for which the kernel adds up this session's hits. The session must have a
// grouping.
ViewOptions KeptTotalsOf(const pb::SessionInfo& session) {
  const pb::Grouping& grouping = session.count_by();
  ViewOptions kept{.by = {.stack = grouping.stack(),
                          .caller = grouping.caller(),
                          .pid = grouping.pid(),
                          .tid = grouping.tid(),
                          .comm = grouping.comm(),
                          .pod_namespace = grouping.pod_namespace(),
                          .pod = grouping.pod(),
                          .container = grouping.container(),
                          .values = {grouping.values().begin(), grouping.values().end()}},
                   .sum = grouping.sum(),
                   .slowest = grouping.slowest(),
                   .max_stack = session.max_stack()};
  // An older client did not say what its stacks are for. It asked for two frames for --by caller.
  const bool has_stacks = session.max_stack() > 0 && !grouping.ignores_stacks();
  if (has_stacks && !kept.by.stack && !kept.by.caller) {
    kept.by.caller = session.max_stack() == 2;
    kept.by.stack = !kept.by.caller;
  }
  return kept;
}

// --detach shows nothing, so the --format and the --weight that were given beside it are obeyed
// here, unless the user now asks for something else.
void InheritFormat(const ViewOptions& at_detach, bool has_own_format, ViewOptions& view) {
  const bool would_hide_totals =
      view.totals && (at_detach.format.shows_only_hits() || at_detach.format.is_call_tree());
  if (!has_own_format && !would_hide_totals) view.format = at_detach.format;
  if (view.top_rows == 0 && RowOf(view.format).shows_top) view.top_rows = at_detach.top_rows;
  if (view.format.is_profile() && view.weight.empty()) view.weight = at_detach.weight;
}

// Completes the user's view options from the way in which the session was started.
Result<ViewOptions> ViewOfSession(const AttachCommand& command, const pb::SessionInfo& session,
                                  const pb::Header& header) {
  ViewOptions view = command.view;
  const auto& invocation = header.origin().invocation();
  const std::optional<ViewOptions> at_detach = ViewAtDetach({invocation.begin(), invocation.end()});
  if (at_detach) InheritFormat(*at_detach, command.has_format, view);
  ResolveThreadKeys(header, view.by);
  if (session.has_count_by()) {
    ViewOptions kept = KeptTotalsOf(session);
    kept.by.host = at_detach && at_detach->by.host;
    PMUD_TRY(FitToKeptTotals(kept, view));
  } else if (header.has_returns()) {
    view.slowest = view.slowest_or_default();
  }
  const Result<> checked = RefuseUnusedStackOptions(view);
  if (!checked.ok()) return Error{checked.error().message, kWrongUsage};
  return view;
}

// Returns nothing if there is no such session. The request to end it will then report that.
Result<std::optional<pb::SessionInfo>> FindSession(const AttachCommand& command) {
  PMUD_ASSIGN(const pb::SessionList list, AskForSessions(command.socket));
  for (const pb::SessionInfo& session : list.sessions()) {
    if (session.id() == command.session) return std::optional(session);
  }
  return std::optional<pb::SessionInfo>();
}

// Whether the options could be wrong for some kind of session.
bool AsksForParticularOutput(const AttachCommand& command) {
  const ViewOptions& view = command.view;
  const bool suits_any_session = view.format.is_text() || view.format.is_json();
  return !suits_any_session || view.totals || view.max_stack || view.no_inline || view.native ||
         view.time_of_day || view.wants_stacks || !command.output.empty() ||
         !command.recording.empty();
}

// A stop cannot be undone, so a mistake that the list of sessions can reveal is refused first.
Result<> CheckBeforeStopping(const AttachCommand& command) {
  if (!AsksForParticularOutput(command)) return Ok{};
  PMUD_ASSIGN(const std::optional<pb::SessionInfo> session, FindSession(command));
  if (!session) return Ok{};
  if (session->state() == pb::SessionInfo::STATE_CONNECTED) {
    return Error{fmt::format("session {0} sends its samples to its own client, so there are none "
                             "to show or to record. Use only: pmuclient stop {0}",
                             command.session),
                 kWrongUsage};
  }
  if (!session->has_count_by()) return Ok{};
  ViewOptions view = command.view;
  const auto& kept_values = session->count_by().values();
  view.by.TakePlaces(
      [&](const std::string& name) { return std::ranges::count(kept_values, name) > 0; });
  if (session->count_by().tid()) std::erase(view.by.values, "tid");
  return FitToKeptTotals(KeptTotalsOf(*session), view);
}

}  // namespace

Result<int> RunCommand(const AttachCommand& command) {
  pb::Request request;
  if (command.stops_session) {
    PMUD_TRY(CheckBeforeStopping(command));
    request.mutable_end()->set_id(command.session);
  } else {
    request.mutable_attach()->set_id(command.session);
  }
  PMUD_ASSIGN(auto daemon, DaemonLink::Connect(command.socket, DaemonLink::Need::kRunningDaemon));
  PMUD_ASSIGN(const pb::Reply reply, daemon->Ask(request));
  if (reply.session().state() == pb::SessionInfo::STATE_CONNECTED) {
    Say(fmt::format("stopped session {}. Its own client has the summary.", command.session));
    return 0;
  }

  const auto make_printer =
      [&](const pb::Header& header) -> Result<std::unique_ptr<PacketConsumer>> {
    PrinterOptions printer{.output = command.output, .only_summary = command.is_quiet};
    PMUD_ASSIGN(printer.view, ViewOfSession(command, reply.session(), header));
    if (!command.recording.empty()) printer.recording = command.recording;
    return MakePrinter(printer, header);
  };
  if (command.stops_session) {
    PMUD_TRY(WatchSessionEnd(std::move(daemon), command.session, make_printer));
  } else {
    PMUD_TRY(WatchSession(std::move(daemon), make_printer));
  }
  return 0;
}

}  // namespace pmud
