#include <algorithm>

#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "common/text.h"

namespace pmud {
namespace {

Result<std::string> AskDaemon(const Options& options, pb::Reply& reply) {
  PMUD_ASSIGN(const auto daemon, DaemonLink::Connect(options.socket, DaemonLink::Need::kTracing));
  pb::Request request;
  request.mutable_doctor();
  PMUD_TRY(daemon->Send(request));
  PMUD_TRY(daemon->Receive(reply));
  return daemon->description();
}

std::string Verdict(const pb::Check& check, const Output& output) {
  switch (check.outcome()) {
    case pb::Check::OUTCOME_WORKS:
      return output.Styled(Style::kName, "ok     ");
    case pb::Check::OUTCOME_LIMITED:
      return output.Styled(Style::kWarning, "limited");
    default:
      return output.Styled(Style::kStrong, "BROKEN ");
  }
}

}  // namespace

Result<int> Doctor(const Options& options) {
  pb::Reply reply;
  const Result<std::string> daemon = AskDaemon(options, reply);
  std::vector<pb::Check> checks(1);
  checks[0].set_feature("daemon");
  checks[0].set_outcome(daemon.ok() ? pb::Check::OUTCOME_WORKS : pb::Check::OUTCOME_BROKEN);
  checks[0].set_detail(daemon.ok() ? *daemon : daemon.error().message);
  checks.insert(checks.end(), reply.diagnosis().checks().begin(), reply.diagnosis().checks().end());

  PMUD_ASSIGN(Output output, Output::Open(options.output));
  for (const pb::Check& check : checks) {
    output.Write(fmt::format("{}  {:<18} {}\n", Verdict(check, output), Printable(check.feature()),
                             Printable(check.detail())));
  }
  PMUD_TRY(output.Flush());
  const auto is_broken = [](const pb::Check& check) {
    return check.outcome() == pb::Check::OUTCOME_BROKEN;
  };
  return std::any_of(checks.begin(), checks.end(), is_broken) ? kExitError : 0;
}

}  // namespace pmud
