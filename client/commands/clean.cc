// pmuclient clean: has the daemon take off the patches that a killed pmud left in some processes.
#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "client/targets/open_targets.h"
#include "common/text.h"

namespace pmud {
namespace {

std::string OutcomeText(pid_t pid, const pb::Cleaned::Process& process) {
  if (!process.error().empty())
    return fmt::format("process {} cannot be cleaned: {}.", pid, process.error());
  if (process.patches() == 0) return fmt::format("process {} has no patches.", pid);
  return fmt::format("took {} {} off process {}.", WithCommas(process.patches()),
                     process.patches() == 1 ? "patch" : "patches", pid);
}

}  // namespace

Result<int> RunCommand(const CleanCommand& command) {
  PMUD_ASSIGN(const OpenedTargets targets, OpenTargets({.pids = command.pids}));
  PMUD_ASSIGN(const auto daemon, DaemonLink::Connect(command.socket, DaemonLink::Need::kTracing));
  pb::Request request;
  for (const OpenedProcess& process : targets.processes)
    request.mutable_clean()->add_targets()->set_descriptor(daemon->Pass(process.pidfd.get()));
  PMUD_ASSIGN(const pb::Reply reply, daemon->Ask(request));
  const auto& processes = reply.cleaned().processes();
  if (processes.size() != std::ssize(command.pids))
    return Fail("the daemon's answer is incomplete");

  int status = 0;
  for (int i = 0; i < processes.size(); ++i) {
    Say(OutcomeText(command.pids[i], processes[i]));
    if (!processes[i].error().empty()) status = kExitError;
  }
  return status;
}

}  // namespace pmud
