#include "client/cli/unused_options.h"
#include "client/commands/commands.h"
#include "client/formats/check_view.h"
#include "client/live/printer.h"
#include "client/output/output.h"
#include "client/replay/kept_totals.h"
#include "client/views/view.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// The session has a grouping.
ViewOptions KeptBy(const pb::SessionInfo& session) {
  const pb::Grouping& grouping = session.count_by();
  ViewOptions kept{.by = {.stack = grouping.stack(),
                          .caller = grouping.caller(),
                          .pid = grouping.pid(),
                          .comm = grouping.comm(),
                          .values = {grouping.values().begin(), grouping.values().end()}},
                   .sum = grouping.sum(),
                   .slowest = grouping.slowest(),
                   .max_stack = session.max_stack()};
  // An older client did not say what its stacks are for. For a caller it asked for two frames.
  const bool has_stacks = session.max_stack() > 0 && !grouping.ignores_stacks();
  if (has_stacks && !kept.by.stack && !kept.by.caller)
    (session.max_stack() == 2 ? kept.by.caller : kept.by.stack) = true;
  return kept;
}

// --detach shows nothing, so the --format and the --weight beside it are obeyed here.
void TakeFormat(const ViewOptions& started, bool has_format, ViewOptions& view) {
  const bool hides_totals = started.format.shows_only_hits();
  if (!has_format && !(view.totals && hides_totals)) view.format = started.format;
  if (view.format.is_profile() && view.weight.empty()) view.weight = started.weight;
}

Result<> CompleteView(const pb::SessionInfo& session, const pb::Header& header, bool has_format,
                      ViewOptions& view) {
  const std::optional<ViewOptions> started = ViewAtDetach(header);
  if (started) TakeFormat(*started, has_format, view);
  ResolveHostKey(header, view.by);
  if (session.has_count_by()) {
    ViewOptions kept = KeptBy(session);
    kept.by.host = started && started->by.host;
    PMUD_TRY(FitToKeptTotals(kept, view));
  } else if (header.has_returns()) {
    view.slowest = view.slowest_or_default();
  }
  const Result<> used = RefuseUnusedStackOptions(view);
  return used.ok() ? used : Error{used.error().message, kWrongUsage};
}

// Unset if there is none, which the request that follows will report.
Result<std::optional<pb::SessionInfo>> FindSession(const Options& options) {
  PMUD_ASSIGN(const pb::SessionList list, AskForSessions(options));
  for (const pb::SessionInfo& session : list.sessions()) {
    if (session.id() == options.session) return std::optional(session);
  }
  return std::optional<pb::SessionInfo>();
}

// A stop cannot be undone, so what the list of sessions shows to be a mistake is refused first.
Result<> CheckBeforeStopping(const Options& options) {
  ViewOptions view = options.view;
  const bool is_plain = view.format.is_text() || view.format.is_json();
  if (is_plain && !view.totals && !view.max_stack && !view.no_inline && options.output.empty() &&
      options.recording.empty()) {
    return Ok{};
  }
  PMUD_ASSIGN(const std::optional<pb::SessionInfo> session, FindSession(options));
  if (!session) return Ok{};
  if (session->state() == pb::SessionInfo::STATE_CONNECTED) {
    return Error{fmt::format("session {0} sends its samples to its own client, so there are none "
                             "to show or to record. Use only: pmuclient stop {0}",
                             options.session),
                 kWrongUsage};
  }
  std::erase(view.by.values, "host");
  return session->has_count_by() ? FitToKeptTotals(KeptBy(*session), view) : Ok{};
}

}  // namespace

Result<int> Attach(const Options& options) {
  if (options.command == Command::kStop) PMUD_TRY(CheckBeforeStopping(options));
  PMUD_ASSIGN(auto daemon, DaemonLink::Connect(options.socket, DaemonLink::Need::kRunningDaemon));
  pb::Request request;
  (options.command == Command::kStop ? request.mutable_end() : request.mutable_attach())
      ->set_id(options.session);
  PMUD_TRY(daemon->Send(request));
  pb::Reply reply;
  PMUD_TRY(daemon->Receive(reply));
  if (reply.session().state() == pb::SessionInfo::STATE_CONNECTED) {
    Say(fmt::format("stopped session {}. Its own client has the summary.", options.session));
    return 0;
  }
  Options own = options;
  const auto make_printer =
      [&](const pb::Header& header) -> Result<std::unique_ptr<PacketConsumer>> {
    PMUD_TRY(CompleteView(reply.session(), header, own.has_format, own.view));
    const std::string& path = options.recording;
    return MakePrinter(own, header, path.empty() ? std::nullopt : std::optional(path));
  };
  return WatchSession(own, std::move(daemon), make_printer);
}

}  // namespace pmud
