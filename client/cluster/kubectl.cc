#include "client/cluster/kubectl.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <set>

#include "client/output/output.h"
#include "common/os/system_lookup.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

// Each node takes a process of kubectl.
constexpr size_t kMaxNodes = 500;
constexpr size_t kMaxListBytes = size_t{64} << 20;
// These two are as in packaging/kubernetes/pmud.yaml.
constexpr const char* kPmudSelector = "app.kubernetes.io/name=pmud";
constexpr const char* kPmudContainer = "pmud";

// A line for each pod. A pod's whole JSON would be a hundred times as long.
constexpr const char* kPodLines =
    R"(--output=jsonpath={range .items[*]}namespace={.metadata.namespace},name={.metadata.name},)"
    R"(node={.spec.nodeName},phase={.status.phase},deleted={.metadata.deletionTimestamp},)"
    R"(containers={.spec.containers[*].name} {.spec.initContainers[*].name}{"\n"}{end})";

struct Pod {
  std::string pod_namespace;
  std::string name;
  std::string node;
  // One that is being deleted does not count. It might be gone before its node's trace has begun.
  bool is_running = false;
  std::vector<std::string> containers;

  std::string whole_name() const { return pod_namespace + '/' + name; }
  bool has_container(const std::string& wanted) const {
    return wanted.empty() || std::ranges::count(containers, wanted) > 0;
  }
};

Result<Pod> ParsePod(std::string_view line) {
  std::map<std::string_view, std::string_view> fields;
  for (const std::string_view field : Split(line, ',')) {
    const size_t equals = field.find('=');
    if (equals != std::string_view::npos)
      fields[field.substr(0, equals)] = field.substr(equals + 1);
  }
  if (fields["namespace"].empty() || fields["name"].empty())
    return Fail("kubectl printed \"{:.200}\" in place of a pod. Check which kubectl runs.", line);
  const std::vector<std::string_view> containers = Split(fields["containers"], ' ');
  return Pod{.pod_namespace = std::string(fields["namespace"]),
             .name = std::string(fields["name"]),
             .node = std::string(fields["node"]),
             .is_running = fields["phase"] == "Running" && fields["deleted"].empty(),
             .containers = {containers.begin(), containers.end()}};
}

Result<Launch> KubectlLaunch(const ClusterOptions& options, const std::vector<std::string>& words) {
  const std::optional<std::string> path = FindOnPath("kubectl");
  if (!path) return Fail("there is no kubectl on PATH. Install it.");
  Launch launch{.path = *path, .arguments = options.kubectl_flags};
  launch.arguments.insert(launch.arguments.begin(), "kubectl");
  launch.arguments.insert(launch.arguments.end(), words.begin(), words.end());
  return launch;
}

Result<std::string> ReadAnswer(int fd, uint64_t timeout_ns, const Signals& signals) {
  std::string answer;
  std::array<char, 65536> piece{};
  while (answer.size() <= kMaxListBytes) {
    std::array<pollfd, 2> waits{{{fd, POLLIN, 0}, {signals.fd(), POLLIN, 0}}};
    if (poll(waits.data(), waits.size(), static_cast<int>(timeout_ns / kNsPerMs)) == 0) {
      return Fail("kubectl has not answered for {}. Check the cluster, or raise --timeout.",
                  FormatDuration(timeout_ns));
    }
    if (signals.Take()) return Fail("interrupted.");
    if (waits[0].revents == 0) continue;
    PMUD_ASSIGN(const size_t size, ReadSome(fd, piece.data(), piece.size()));
    if (size == 0) return answer;
    answer.append(piece.data(), size);
  }
  return Fail("its answer is over {}. Choose fewer pods or functions.", FormatSize(kMaxListBytes));
}

struct KubectlOutcome {
  std::string output;
  int status = 0;  // from waitpid
};

// kubectl has the user's stderr, for a login's questions and for its own errors.
Result<KubectlOutcome> RunKubectl(Launch launch, int input, const ClusterOptions& options,
                                  const Signals& signals) {
  PMUD_ASSIGN(auto ends, MakeSocketPair());
  launch.descriptors = {input, ends.second.get(), STDERR_FILENO};
  PMUD_ASSIGN(const pid_t pid, Spawn(launch));
  ends.second = Fd();
  Result<std::string> answer = ReadAnswer(ends.first.get(), options.timeout_ns, signals);
  if (!answer.ok()) kill(-pid, SIGKILL);
  KubectlOutcome outcome;
  waitpid(pid, &outcome.status, 0);
  PMUD_ASSIGN(outcome.output, std::move(answer));
  return outcome;
}

Result<std::vector<Pod>> ListPods(const ClusterOptions& options, std::vector<std::string> filters,
                                  const Signals& signals) {
  filters.insert(filters.begin(), {"get", "pods", kPodLines});
  PMUD_ASSIGN(Launch launch, KubectlLaunch(options, filters));
  PMUD_ASSIGN(const KubectlOutcome outcome,
              RunKubectl(std::move(launch), STDIN_FILENO, options, signals));
  if (outcome.status != 0) return Fail("kubectl failed. Its own message is above.");

  std::vector<Pod> pods;
  for (const std::string_view line : Split(outcome.output, '\n')) {
    PMUD_ASSIGN(pods.emplace_back(), ParsePod(line));
  }
  return pods;
}

// `pod` is one of those that the user named, or empty.
std::vector<std::string> FiltersFor(const ClusterOptions& options, const std::string& pod) {
  std::vector<std::string> filters;
  const size_t slash = pod.find('/');
  if (slash != std::string::npos) {
    filters.push_back("--namespace=" + pod.substr(0, slash));
  } else if (options.all_namespaces) {
    filters.emplace_back("--all-namespaces");
  } else if (!options.pod_namespace.empty()) {
    filters.push_back("--namespace=" + options.pod_namespace);
  }
  if (!options.selector.empty()) filters.push_back("--selector=" + options.selector);
  std::string fields = options.field_selector;
  if (!pod.empty())
    fields += fmt::format("{}metadata.name={}", fields.empty() ? "" : ",", BaseName(pod));
  if (!fields.empty()) filters.push_back("--field-selector=" + fields);
  return filters;
}

// The result has each pod under NAMESPACE/NAME.
Result<std::map<std::string, Pod>> ListChosenPods(const ClusterOptions& options,
                                                  const Signals& signals) {
  std::map<std::string, Pod> chosen;
  for (const std::string& name : options.pods.empty() ? std::vector{std::string()} : options.pods) {
    const std::vector<std::string> filters = FiltersFor(options, name);
    PMUD_ASSIGN(const std::vector<Pod> pods,
                ListPods(options, filters, signals).Context("cannot list the pods"));
    if (pods.empty()) {
      return Fail("no pod matches. Check the namespace, and try: kubectl get pods {}",
                  ShellWords(filters));
    }
    for (const Pod& pod : pods) chosen[pod.whole_name()] = pod;
  }
  return chosen;
}

Result<std::map<std::string, Node>> NodesOf(const std::map<std::string, Pod>& pods,
                                            const std::string& container) {
  std::map<std::string, Node> nodes;
  std::vector<std::string> not_running;
  std::vector<std::string> without_container;
  for (const auto& [name, pod] : pods) {
    if (!pod.is_running) {
      not_running.push_back(name);
    } else if (!pod.has_container(container)) {
      without_container.push_back(name);
    } else {
      nodes.try_emplace(pod.node, Node{pod.node}).first->second.pods.push_back(name);
    }
  }
  if (!not_running.empty()) Say(fmt::format("left out as not running: {}", Several(not_running)));
  if (!without_container.empty()) {
    Say(fmt::format("left out for having no container {}: {}", container,
                    Several(without_container)));
  }
  if (nodes.empty()) return Fail("no pod is left to trace.");
  if (nodes.size() > kMaxNodes) {
    return Fail("the pods are on {} nodes, and the limit is {}. Choose fewer.", nodes.size(),
                kMaxNodes);
  }
  return nodes;
}

}  // namespace

Result<std::vector<Node>> FindNodes(const ClusterOptions& options, const Signals& signals) {
  PMUD_ASSIGN(const auto chosen, ListChosenPods(options, signals));
  PMUD_ASSIGN(auto nodes_by_name, NodesOf(chosen, options.container));
  const std::vector<std::string> filters{"--namespace=" + options.pmud_namespace,
                                         std::string("--selector=") + kPmudSelector};
  PMUD_ASSIGN(const std::vector<Pod> daemons,
              ListPods(options, filters, signals)
                  .Context("cannot list pmud's pods, which the Role pmud-user would allow"));
  if (daemons.empty()) {
    return Fail(
        "there is no pmud in the namespace {}. Apply its manifest, or give --pmud-namespace.",
        options.pmud_namespace);
  }
  for (const Pod& daemon : daemons) {
    const auto node = nodes_by_name.find(daemon.node);
    if (node != nodes_by_name.end() && daemon.is_running) node->second.pmud_pod = daemon.name;
  }
  std::vector<Node> nodes;
  nodes.reserve(nodes_by_name.size());
  for (auto& [name, node] : nodes_by_name) nodes.push_back(std::move(node));
  return nodes;
}

Result<std::vector<std::string>> FindLaterPods(const std::vector<Node>& nodes,
                                               ClusterOptions options, const Signals& signals) {
  std::vector<std::string> later;
  if (!options.pods.empty()) return later;
  // The user is waiting for the results.
  constexpr uint64_t kLeastPatienceNs = 2 * kNsPerSecond;
  options.timeout_ns = std::max(options.timeout_ns / 10, kLeastPatienceNs);
  PMUD_ASSIGN(const std::vector<Pod> pods, ListPods(options, FiltersFor(options, ""), signals));
  std::set<std::string> traced;
  for (const Node& node : nodes) traced.insert(node.pods.begin(), node.pods.end());
  for (const Pod& pod : pods) {
    const bool fits = pod.is_running && pod.has_container(options.container);
    if (fits && !traced.contains(pod.whole_name())) later.push_back(pod.whole_name());
  }
  return later;
}

Result<Launch> LaunchOn(const Node& node, const ClusterOptions& options,
                        const std::vector<std::string>& first_words) {
  if (node.pmud_pod.empty()) return Fail("no pmud pod is running there");
  std::vector<std::string> words{"exec",
                                 "--stdin",
                                 "--namespace=" + options.pmud_namespace,
                                 std::string("--container=") + kPmudContainer,
                                 node.pmud_pod,
                                 "--",
                                 "pmuclient"};
  words.insert(words.end(), first_words.begin(), first_words.end());
  words.insert(words.end(), options.words.begin(), options.words.end());
  for (const std::string& pod : node.pods) {
    words.push_back(options.container.empty()
                        ? "--pod=" + pod
                        : fmt::format("--container={}/{}", pod, options.container));
  }
  return KubectlLaunch(options, words);
}

Result<int> RunForFirstPod(const ClusterOptions& options) {
  PMUD_ASSIGN(const Signals signals, Signals::Catch({SIGINT, SIGTERM, SIGHUP}));
  PMUD_ASSIGN(const std::vector<Node> nodes, FindNodes(options, signals));
  const auto has_pmud = [](const Node& node) { return !node.pmud_pod.empty(); };
  const auto found = std::ranges::find_if(nodes, has_pmud);
  Node node = found != nodes.end() ? *found : nodes.front();
  node.pods.resize(1);
  PMUD_ASSIGN(Launch launch, LaunchOn(node, options, {}).Context(node.name));
  Say(fmt::format("this is for the pod {}, on {}.", node.pods.front(), node.name));
  PMUD_ASSIGN(const KubectlOutcome outcome,
              RunKubectl(std::move(launch), /*input=*/-1, options, signals).Context(node.name));
  PMUD_TRY(WriteAll(STDOUT_FILENO, outcome.output));
  const int status = outcome.status;
  return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

}  // namespace pmud
