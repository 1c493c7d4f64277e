#include "client/cli/kubectl_line.h"

#include <algorithm>
#include <array>

#include "client/cli/command_line.h"
#include "client/cli/syntax/arguments.h"
#include "client/cluster/relay_protocol.h"
#include "client/output/output.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr std::string_view kKubectlUsage =
    R"(Traces pods on every node that runs one, and merges the traces into one view or recording.
Usage: kubectl pmud COMMAND SPEC... -l SELECTOR [OPTIONS]

Commands:
  probe, record, stat, top    As in pmuclient. kubectl pmud stat --help lists the options
  list, explain               The same, for the first of the pods
  replay, diff                As in pmuclient; they need no cluster
)";

constexpr std::string_view kKubectlOptions = R"(
Options of kubectl pmud:
  -l,--selector SELECTOR      The pods with these labels: app=web
  --field-selector SELECTOR   The pods with these fields: spec.nodeName=node-7
  --pod NAME                  This pod, or NAMESPACE/NAME; repeatable
  -c,--container NAME         Only this container of each pod
  -n,--namespace NAME         Where the pods are. But -n with a number is --count
  -A,--all-namespaces         Look for them in every namespace
  --pmud-namespace NAME       Where the DaemonSet is. Default: pmud
  --timeout TIME              Give up on a node that is silent for so long. Default: 30s
  --context,--kubeconfig,--cluster,--user,--as,--as-group NAME
                              These are passed to kubectl

Examples:
  kubectl pmud stat libc:malloc -l app=web --by pod -d 10s
  kubectl pmud probe /app/server:handle -r --slower-than 50ms -n shop -l app=web
  kubectl pmud record /app/server:handle -r -o web.pmud -A -l app=web -d 1m
)";

// Walks through the words, and takes options in each form that kubectl accepts.
class WordReader {
 public:
  explicit WordReader(const std::vector<std::string>& words) : words_(words) {}

  bool is_at_end() const { return next_ == words_.size(); }
  const std::string& Take() { return words_[next_++]; }

  bool TakeFlag(std::string_view short_name, std::string_view long_name) {
    const bool is_there = words_[next_] == short_name || words_[next_] == long_name;
    if (is_there) ++next_;
    return is_there;
  }

  // The forms are "-l x", "-lx", "-l=x", "--selector x" and "--selector=x". The result is empty if
  // the value is missing.
  std::optional<std::string> TakeValueOf(std::string_view name) {
    std::string_view rest = words_[next_];
    if (name.empty() || !rest.starts_with(name)) return std::nullopt;
    rest.remove_prefix(name.size());
    if (name.starts_with("--") && !rest.empty() && !rest.starts_with('=')) return std::nullopt;
    ++next_;
    if (rest.empty()) return is_at_end() ? "" : Take();
    return std::string(rest.substr(rest.starts_with('=') ? 1 : 0));
  }

 private:
  const std::vector<std::string>& words_;
  size_t next_ = 0;
};

Result<> SetOnce(std::string_view flag, const std::string& value, std::string& field) {
  if (!field.empty()) return Fail("{} is given twice. Keep one.", flag);
  field = value;
  return Ok{};
}

Result<> SetTimeout(const std::string& value, ClusterOptions& options) {
  PMUD_ASSIGN(options.timeout_ns, ParseDuration(value).Context("--timeout"));
  // A sound node may be silent from one tally to the next.
  if (options.timeout_ns < 2 * kTallyPeriodNs || options.timeout_ns > 3600 * kNsPerSecond)
    return Fail("--timeout must be from 2s to 1h, not {}.", value);
  return Ok{};
}

// To kubectl -n is a namespace, and to pmuclient a count. A namespace may be all digits too, so the
// user is told how a number was read.
Result<> SetNamespaceOrCount(const std::string& value, ClusterOptions& options) {
  if (!ParseCount(value).ok()) return SetOnce("--namespace", value, options.pod_namespace);
  Say(fmt::format("-n {0} is taken for --count {0}. For a namespace, write --namespace.", value));
  options.words.push_back("--count=" + value);
  return Ok{};
}

Result<> AddPod(const std::string& value, ClusterOptions& options) {
  const bool is_name =
      value.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-/") == std::string::npos &&
      std::ranges::count(value, '/') <= 1 && !value.starts_with('/') && !value.ends_with('/');
  if (!is_name) return Fail("--pod takes NAME or NAMESPACE/NAME, and \"{}\" is neither.", value);
  options.pods.push_back(value);
  return Ok{};
}

// `name` is the option's long name, but for -n.
Result<> SetOption(std::string_view name, const std::string& value, ClusterOptions& options) {
  if (value.empty()) return Fail("{} has no value. Give it one, or leave it out.", name);
  if (name == "--selector") return SetOnce(name, value, options.selector);
  if (name == "--field-selector") return SetOnce(name, value, options.field_selector);
  if (name == "--container") return SetOnce(name, value, options.container);
  if (name == "--namespace") return SetOnce(name, value, options.pod_namespace);
  if (name == "-n") return SetNamespaceOrCount(value, options);
  if (name == "--pod") return AddPod(value, options);
  if (name == "--timeout") return SetTimeout(value, options);
  if (name == "--pmud-namespace") {
    options.pmud_namespace = value;
  } else {
    options.kubectl_flags.push_back(fmt::format("{}={}", name, value));
  }
  return Ok{};
}

Result<> TakeNextWord(WordReader& reader, ClusterOptions& options) {
  using Names = std::pair<std::string_view, std::string_view>;
  constexpr auto kOptionsWithValues = std::to_array<Names>({{"--selector", "-l"},
                                                            {"--field-selector", ""},
                                                            {"--container", "-c"},
                                                            {"--namespace", ""},
                                                            {"-n", ""},
                                                            {"--pod", ""},
                                                            {"--timeout", ""},
                                                            {"--pmud-namespace", ""},
                                                            {"--context", ""},
                                                            {"--kubeconfig", ""},
                                                            {"--cluster", ""},
                                                            {"--user", ""},
                                                            {"--as", ""},
                                                            {"--as-group", ""}});
  for (const auto& [name, short_name] : kOptionsWithValues) {
    std::optional<std::string> value = reader.TakeValueOf(name);
    if (!value) value = reader.TakeValueOf(short_name);
    if (value) return SetOption(name, *value, options);
  }
  if (reader.TakeFlag("-A", "--all-namespaces")) {
    options.all_namespaces = true;
  } else {
    options.words.push_back(reader.Take());
  }
  return Ok{};
}

Result<ClusterOptions> ReadClusterOptions(const std::vector<std::string>& words) {
  if (std::ranges::count(words, "--") > 0)
    return Fail("kubectl pmud starts no command. To stop after a while, give -d 10s.");
  ClusterOptions options{.invocation = {"kubectl", "pmud"}};
  options.invocation.insert(options.invocation.end(), words.begin(), words.end());
  for (WordReader reader(words); !reader.is_at_end();) PMUD_TRY(TakeNextWord(reader, options));
  if (options.all_namespaces && !options.pod_namespace.empty())
    return Fail("-A and --namespace both say where the pods are. Keep one.");
  const auto has_namespace = [](const std::string& pod) {
    return pod.find('/') != std::string::npos;
  };
  const bool do_pods_say_where =
      !options.pods.empty() && std::ranges::all_of(options.pods, has_namespace);
  if (do_pods_say_where && (options.all_namespaces || !options.pod_namespace.empty()))
    return Fail(
        "each --pod has its namespace, so -A or --namespace would have no effect. Leave it out.");
  return options;
}

Result<> CheckCommandWorksOnCluster(const std::string& command) {
  if (command == "leaks" || command == "locks" || command == "opencl") {
    return Fail(
        "{0} relates the hits of a process to each other, so its traces cannot be merged. Run it "
        "on one node: kubectl exec -n pmud PMUD_POD -- pmuclient {0} --pod NAMESPACE/NAME",
        command);
  }
  constexpr auto kAboutOneDaemon =
      std::to_array<std::string_view>({"doctor", "events", "sessions", "attach", "stop", "clean"});
  if (std::ranges::count(kAboutOneDaemon, command) == 0) return Ok{};
  return Fail("{0} is about one daemon. Run it as: kubectl exec -n pmud PMUD_POD -- pmuclient {0}",
              command);
}

Result<> CheckOptionsWorkOnCluster(const Arguments& arguments) {
  if (!arguments.pids.empty() || !arguments.cgroup.empty())
    return Fail("-p and --cgroup are about one machine. Choose pods with -l or --pod.");
  if (arguments.detach)
    return Fail("--detach would leave a session on each node. For that, use a standing probe.");
  if (arguments.last)
    return Fail("--last cannot keep one window of several nodes. Record with -d instead.");
  if (!arguments.socket.empty())
    return Fail("each node has its own daemon, so --socket has no use. Leave it out.");
  if (!arguments.debug_folders.empty())
    return Fail("the nodes cannot see the folder of --debug-dir. Put the files into the image.");
  const bool runs_on_node = arguments.is(CommandName::kList) || arguments.is(CommandName::kExplain);
  if (runs_on_node && !arguments.output.empty())
    return Fail("this runs on a node, so -o would write there. Redirect stdout instead.");
  return Ok{};
}

bool AsksForHelp(const std::vector<std::string>& words) {
  return std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0;
}

Result<std::optional<Command>> ParseKubectlLine(const std::vector<std::string>& typed) {
  const std::string first = typed.empty() ? "" : typed.front();
  if (first == "replay" || first == "diff" || first == "--version") return ParseCommandLine(typed);
  PMUD_ASSIGN(ClusterOptions cluster, ReadClusterOptions(typed));
  std::vector<std::string> words = cluster.words;
  if (words.empty()) return Fail("a command is missing. See kubectl pmud --help.");
  if (AsksForHelp(words)) {
    if (words.front().starts_with('-')) {
      fmt::print("{}", kKubectlUsage);
    } else {
      PMUD_TRY(ParseCommandLine(words));
    }
    fmt::print("{}", kKubectlOptions);
    return std::optional<Command>();
  }
  if (words.front() == "replay" || words.front() == "diff")
    return Fail("{} needs no cluster. Leave out the options that choose pods.", words.front());
  if (words.front().starts_with('-'))
    return Fail("\"{}\" is no option of kubectl pmud, or must follow the command.", words.front());
  PMUD_TRY(CheckCommandWorksOnCluster(words.front()));

  // The nodes will read the same words, each with its own pods in place of this one.
  words.emplace_back("--pod=namespace/name");
  PMUD_ASSIGN(const std::optional<Arguments> arguments, ParseArguments(words, {"text"}));
  if (!arguments) return std::optional<Command>();
  PMUD_TRY(CheckOptionsWorkOnCluster(*arguments));
  PMUD_ASSIGN(const std::optional<Command> local, ParseCommandLine(words));
  if (cluster.selector.empty() && cluster.field_selector.empty() && cluster.pods.empty())
    return Fail("no pods are chosen. Add -l app=web, or --pod NAME.");

  ClusterCommand command{.cluster = std::move(cluster)};
  if (const auto* probe = std::get_if<ProbeCommand>(&*local)) command.trace = *probe;
  if (const auto* record = std::get_if<RecordCommand>(&*local)) command.trace = *record;
  return std::optional<Command>(std::move(command));
}

// The options that shape the view are read here too, since they decide what the kernel takes.
Result<std::optional<Command>> ParseRelayLine(std::vector<std::string> words) {
  const bool wants_stacks = std::erase(words, kRelayStacksFlag) > 0;
  PMUD_ASSIGN(const std::optional<Command> command,
              ParseCommandLine(std::move(words), wants_stacks));
  if (!command) return command;
  RelayCommand relay;
  if (const auto* probe = std::get_if<ProbeCommand>(&*command)) {
    relay = {probe->live, probe->specs};
  } else if (const auto* record = std::get_if<RecordCommand>(&*command)) {
    relay = {record->live, record->specs};
  } else {
    return Fail("relay is for kubectl pmud, and takes probe, record, stat or top.");
  }
  relay.live.targets.skips_stopped_containers = true;
  return std::optional<Command>(std::move(relay));
}

}  // namespace

Result<std::optional<Command>> ParseAnyCommandLine(std::string_view program,
                                                   std::vector<std::string> words) {
  if (BaseName(program) == "kubectl-pmud") return ParseKubectlLine(words);
  if (!words.empty() && words.front() == kRelayCommand)
    return ParseRelayLine({words.begin() + 1, words.end()});
  return ParseCommandLine(std::move(words));
}

}  // namespace pmud
