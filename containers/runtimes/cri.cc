#include <cerrno>

#include "containers/runtimes/grpc_call.h"
#include "containers/runtimes/runtime_socket.h"
#include "containers/runtimes/runtimes.h"
#include "proto/cri.pb.h"

namespace pmud {
namespace {

template <typename Answer>
Result<Answer> CallRuntimeService(const std::string& socket, const std::string& method) {
  PMUD_ASSIGN(const std::string bytes, CallGrpc(socket, "/runtime.v1.RuntimeService/" + method));
  Answer answer;
  if (!answer.ParseFromString(bytes)) return Fail("its answer to {} cannot be read", method);
  return answer;
}

RuntimeEntry SandboxOf(const cri::Pods::Pod& pod) {
  // cAdvisor has this name for a sandbox too.
  RuntimeEntry sandbox{.id = pod.id(),
                       .name = {"POD", pod.metadata().name(), pod.metadata().pod_namespace()},
                       .pod_uid = pod.metadata().uid(),
                       .is_sandbox = true};
  for (const cri::Label& label : pod.labels()) sandbox.pod_labels[label.key()] = label.value();
  return sandbox;
}

Result<> AddEntriesOf(const std::string& socket, std::vector<RuntimeEntry>& entries) {
  // In this order, no container's pod is too new to be listed.
  PMUD_ASSIGN(const auto containers, CallRuntimeService<cri::Containers>(socket, "ListContainers"));
  PMUD_ASSIGN(const auto pods, CallRuntimeService<cri::Pods>(socket, "ListPodSandbox"));
  std::map<std::string, RuntimeEntry> sandboxes;
  for (const cri::Pods::Pod& pod : pods.pods()) {
    entries.push_back(SandboxOf(pod));
    sandboxes[pod.id()] = entries.back();
  }
  for (const cri::Containers::Container& container : containers.containers()) {
    RuntimeEntry entry = sandboxes[container.pod_id()];
    entry.id = container.id();
    entry.name.container = container.metadata().name();
    entry.is_sandbox = false;
    entry.is_starting = container.state() == cri::Containers::STATE_CREATED;
    entries.push_back(std::move(entry));
  }
  return Ok{};
}

}  // namespace

Result<std::vector<RuntimeEntry>> AskCri() {
  const std::vector<std::string> sockets =
      RuntimeSockets("CONTAINER_RUNTIME_ENDPOINT",
                     {"/run/containerd/containerd.sock", "/run/crio/crio.sock",
                      "/run/k3s/containerd/containerd.sock", "/run/cri-dockerd.sock"});
  std::vector<RuntimeEntry> entries;
  Result<> outcome = Ok{};
  for (const std::string& socket : sockets) {
    Result<> added = AddEntriesOf(socket, entries);
    // The containerd that comes with Docker has CRI turned off.
    if (!added.ok() && added.error().code != ENOSYS) outcome = std::move(added).Context(socket);
  }
  if (entries.empty() && !outcome.ok()) return outcome.error();
  return entries;
}

}  // namespace pmud
