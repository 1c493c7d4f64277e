#include "client/commands/commands.h"
#include "client/output.h"
#include "client/printer.h"

namespace pmud {
namespace {

// A session of stat has only totals, so they are shown as that stat would have.
Result<> TakeGrouping(const pb::SessionInfo& session, ViewOptions& view) {
  if (!session.has_count_by()) return Ok{};
  if (view.format == Format::kPerf || view.format == Format::kPerfetto)
    return Fail("session {} has only totals. Use --format text, json, folded or flamegraph.",
                session.id());
  const pb::Grouping& grouping = session.count_by();
  const bool has_stacks = session.max_stack() > 0 && !grouping.ignores_stacks();
  view.totals = true;
  view.by = {.stack = has_stacks && session.max_stack() != 2,
             .caller = has_stacks && session.max_stack() == 2,
             .pid = grouping.pid(),
             .comm = grouping.comm(),
             .values = {grouping.values().begin(), grouping.values().end()}};
  view.sum = grouping.sum();
  view.slowest = grouping.slowest();
  return Ok{};
}

}  // namespace

Result<int> Attach(const Options& options) {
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
  PMUD_TRY(TakeGrouping(reply.session(), own.view));
  const std::string& path = options.recording;
  return WatchSession(own, std::move(daemon), [&](const pb::Header& header) {
    if (header.has_returns()) own.view.slowest = own.view.slowest_or_default();
    return MakePrinter(own, header, path.empty() ? std::nullopt : std::optional(path));
  });
}

}  // namespace pmud
