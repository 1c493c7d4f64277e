// pmuclient doctor: prints the outcome of the daemon's check of each feature.
#include <algorithm>

#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "common/text.h"

namespace pmud {
namespace {

pb::Check CheckOfDaemon(pb::Check::Outcome outcome, const std::string& detail) {
  pb::Check check;
  check.set_feature("daemon");
  check.set_outcome(outcome);
  check.set_detail(detail);
  return check;
}

// The first check says that the daemon answers. The others are the daemon's own.
Result<std::vector<pb::Check>> AskForChecks(const std::string& socket) {
  PMUD_ASSIGN(const auto daemon, DaemonLink::Connect(socket, DaemonLink::Need::kTracing));
  pb::Request request;
  request.mutable_doctor();
  PMUD_ASSIGN(const pb::Reply reply, daemon->Ask(request));
  std::vector<pb::Check> checks{CheckOfDaemon(pb::Check::OUTCOME_WORKS, daemon->description())};
  checks.insert(checks.end(), reply.diagnosis().checks().begin(), reply.diagnosis().checks().end());
  return checks;
}

std::string OutcomeCell(const pb::Check& check, const Output& output) {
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

Result<int> RunCommand(const DoctorCommand& command) {
  const Result<std::vector<pb::Check>> answer = AskForChecks(command.socket);
  const std::vector<pb::Check> checks =
      answer.ok() ? *answer
                  : std::vector{CheckOfDaemon(pb::Check::OUTCOME_BROKEN, answer.error().message)};

  PMUD_ASSIGN(Output output, Output::Open(command.output));
  for (const pb::Check& check : checks) {
    output.Write(fmt::format("{}  {:<18} {}\n", OutcomeCell(check, output),
                             Printable(check.feature()), Printable(check.detail())));
  }
  PMUD_TRY(output.Flush());
  const bool is_any_broken =
      std::ranges::count(checks, pb::Check::OUTCOME_BROKEN, &pb::Check::outcome) > 0;
  return is_any_broken ? kExitError : 0;
}

}  // namespace pmud
