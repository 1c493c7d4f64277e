#include "daemon/symbols/spec_question.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr uint64_t kTrialPatienceNs = 10 * kNsPerSecond;

// The helper's loader reads this while it is still root, so only a plain list of features passes.
std::vector<std::string> TunablesOf(pid_t pid) {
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

Task<Result<sym::Trial>> RunResolvers(sym::Trial trial, const CodeFile& file, pid_t target,
                                      const Services& services) {
  PMUD_CO_ASSIGN(auto ends, MakeSocketPair());
  PMUD_CO_ASSIGN(const auto channel, AsyncChannel::Open(services.daemon_state.executor,
                                                        std::move(ends.first), kMaxRequestBytes));
  Launch launch{.path = "/proc/self/exe", .environment = TunablesOf(target)};
  launch.arguments = {"pmud", "--ifuncs"};
  if (const Caller& caller = services.rights.caller(); services.rights.is_confined())
    launch.arguments.insert(launch.arguments.end(),
                            {"--as", std::to_string(caller.uid), std::to_string(caller.gid)});
  launch.descriptors = {ends.second.get(), -1, -1};
  PMUD_CO_ASSIGN(const pid_t pid, Spawn(launch));
  ends.second = Fd();
  Result<> outcome = co_await channel->Send(trial, std::vector<int>(1, file.fd()));
  if (outcome.ok()) outcome = co_await channel->Receive(trial, kTrialPatienceNs);
  kill(-pid, SIGKILL);  // with whatever the library has started
  TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  if (!outcome.ok()) co_return outcome.error();
  co_return trial;
}

}  // namespace

Task<Result<sym::Sites>> AskAboutSpec(const SpecQuestion& asked, CodeFile& file,
                                      Services& services) {
  const pb::Spec& spec = asked.spec;
  if (spec.where().size() > kMaxWhereBytes || spec.label().size() > kMaxNameBytes) {
    co_return Fail("a SPEC is too long: the limits are {} bytes for FILE and {} for WHERE",
                   kMaxNameBytes, kMaxWhereBytes);
  }
  sym::Question question;
  sym::Match& match = *(asked.kind == SpecQuestion::Kind::kList ? question.mutable_list()
                                                                : question.mutable_resolve());
  match.set_where(spec.where());
  match.set_label(spec.label());
  *match.mutable_wanted() = asked.wanted;
  std::map<uint64_t, uint64_t>& choices = file.notes().ifunc_choices;
  for (bool has_tried = false;; has_tried = true) {
    match.mutable_choices()->insert(choices.begin(), choices.end());
    PMUD_CO_ASSIGN(sym::Answer answer, co_await services.symbolizer.Ask(file, question));
    const auto& resolvers = answer.sites().resolvers();
    if (resolvers.empty() || has_tried) co_return std::move(*answer.mutable_sites());
    sym::Trial trial;
    *trial.mutable_addresses() = resolvers;
    const Result<sym::Trial> chosen =
        co_await RunResolvers(std::move(trial), file, asked.target, services);
    for (int i = 0; i < resolvers.size(); ++i) {
      choices[resolvers[i]] =
          chosen.ok() && i < chosen->addresses_size() ? chosen->addresses(i) : 0;
    }
  }
}

}  // namespace pmud
