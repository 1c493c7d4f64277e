#include "daemon/symbols/spec_question.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

// Returns an environment with the process's setting of glibc.cpu.hwcaps, which resolvers obey. The
// loader of the new process reads it while that is still root, so only a plain list passes.
std::vector<std::string> HwcapsEnvironmentOf(pid_t pid) {
  constexpr std::string_view kTunable = "glibc.cpu.hwcaps=";
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == ',';
  };
  const std::string tunables = EnvironmentVariableOf(pid, "GLIBC_TUNABLES");
  for (const std::string_view setting : Split(tunables, ':')) {
    if (setting.starts_with(kTunable) && setting.size() < kMaxNameBytes &&
        std::ranges::all_of(setting.substr(kTunable.size()), is_plain)) {
      return {fmt::format("GLIBC_TUNABLES={}", setting)};
    }
  }
  return {};
}

Result<pid_t> SpawnResolverProcess(Fd socket, pid_t target, const Rights& rights) {
  Launch launch{.path = "/proc/self/exe",
                .arguments = {"pmud", "--ifuncs"},
                .descriptors = {socket.get(), -1, -1},
                .environment = HwcapsEnvironmentOf(target)};
  if (rights.is_confined()) {
    launch.arguments.emplace_back("--as");
    launch.arguments.push_back(std::to_string(rights.caller().uid));
    launch.arguments.push_back(std::to_string(rights.caller().gid));
  }
  return Spawn(launch);
}

// Returns the addresses that the resolvers chose, in their order.
Task<Result<sym::Trial>> RunResolvers(const sym::Trial& resolvers, const CodeFile& file,
                                      pid_t target, const Rights& rights) {
  constexpr uint64_t kTimeoutNs = 10 * kNsPerSecond;
  const Executor executor = co_await boost::asio::this_coro::executor;
  PMUD_CO_ASSIGN(auto ends, MakeSocketPair());
  PMUD_CO_ASSIGN(const auto channel,
                 AsyncChannel::Open(executor, std::move(ends.first), kMaxRequestBytes));
  PMUD_CO_ASSIGN(const pid_t pid, SpawnResolverProcess(std::move(ends.second), target, rights));

  sym::Trial choices;
  Result<> outcome = co_await channel->Send(resolvers, std::vector<int>(1, file.fd()));
  if (outcome.ok()) outcome = co_await channel->Receive(choices, kTimeoutNs);
  // The whole process group is killed, since the library's code may have started processes.
  kill(-pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  if (!outcome.ok()) co_return outcome.error();
  co_return choices;
}

// Runs the resolvers that `sites` names, and records their choices in the file's notes.
Task<> LearnIfuncChoices(const sym::Sites& sites, CodeFile& file, pid_t target,
                         const Rights& rights) {
  constexpr uint64_t kCouldNotRun = 0;
  sym::Trial resolvers;
  *resolvers.mutable_addresses() = sites.resolvers();
  const Result<sym::Trial> choices = co_await RunResolvers(resolvers, file, target, rights);
  for (int i = 0; i < sites.resolvers_size(); ++i) {
    const bool has_choice = choices.ok() && i < choices->addresses_size();
    file.notes().ifunc_choices[sites.resolvers(i)] =
        has_choice ? choices->addresses(i) : kCouldNotRun;
  }
}

Task<Result<sym::Sites>> AskWithKnownChoices(const SpecQuestion& asked, CodeFile& file,
                                             SymbolizerClient& symbolizer) {
  sym::Question question;
  const bool is_list = asked.kind == SpecQuestion::Kind::kList;
  sym::Match& match = is_list ? *question.mutable_list() : *question.mutable_resolve();
  match.set_where(asked.spec.where());
  match.set_label(asked.spec.label());
  *match.mutable_wanted() = asked.wanted;
  const std::map<uint64_t, uint64_t>& choices = file.notes().ifunc_choices;
  match.mutable_choices()->insert(choices.begin(), choices.end());
  PMUD_CO_ASSIGN(sym::Answer answer, co_await symbolizer.Ask(file, std::move(question)));
  co_return std::move(*answer.mutable_sites());
}

}  // namespace

Task<Result<sym::Sites>> AskAboutSpec(const SpecQuestion& asked, CodeFile& file,
                                      SymbolizerClient& symbolizer) {
  const pb::Spec& spec = asked.spec;
  if (spec.where().size() > kMaxWhereBytes || spec.label().size() > kMaxNameBytes) {
    co_return Fail("a SPEC is too long: the limits are {} bytes for FILE and {} for WHERE",
                   kMaxNameBytes, kMaxWhereBytes);
  }
  Result<sym::Sites> sites = co_await AskWithKnownChoices(asked, file, symbolizer);
  if (!sites.ok() || sites->resolvers().empty()) co_return sites;
  co_await LearnIfuncChoices(*sites, file, asked.target, symbolizer.rights());
  co_return co_await AskWithKnownChoices(asked, file, symbolizer);
}

}  // namespace pmud
