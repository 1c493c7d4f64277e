#include <filesystem>

#include "common/os/fd.h"
#include "common/os/folders.h"
#include "common/text.h"
#include "containers/runtimes/json_reading.h"
#include "containers/runtimes/runtimes.h"

namespace pmud {
namespace {

// It has a folder for each of containerd's namespaces, and in that one for each running container.
constexpr const char* kContainerdState = "/run/containerd/io.containerd.runtime.v2.task";

// The OCI config gives a path, or else "slice:prefix:name" for a cgroup that systemd makes.
std::string CgroupSuffixOf(const std::string& cgroups_path) {
  const std::vector<std::string_view> parts = Split(cgroups_path, ':');
  if (parts.size() == 3) return fmt::format("/{}-{}.scope", parts[1], parts[2]);
  return cgroups_path.empty() || cgroups_path.starts_with('/') ? cgroups_path : '/' + cgroups_path;
}

}  // namespace

std::vector<RuntimeEntry> AskContainerd() {
  std::vector<RuntimeEntry> entries;
  const std::filesystem::path state = kContainerdState;
  for (const std::string& space : NamesInFolder(state)) {
    // The kubelet's containers and Docker's have their names elsewhere.
    if (space == "k8s.io" || space == "moby") continue;
    for (const std::string& id : NamesInFolder(state / space)) {
      const Result<std::string> text = ReadFile(state / space / id / "config.json");
      rapidjson::Document config;
      // The container may be just starting, or just gone.
      if (!text.ok() || !ParseJson(*text, config).ok()) continue;
      const std::string name =
          JsonText(JsonMember(JsonMember(config, "annotations"), "nerdctl/name"));
      const std::string cgroup = JsonText(JsonMember(JsonMember(config, "linux"), "cgroupsPath"));
      // nerdctl makes up ids. Those that users choose are unique only within their namespace.
      const std::string unique_id = name.empty() ? fmt::format("{}/{}", space, id) : id;
      entries.push_back({.id = unique_id,
                         .name = {name.empty() ? id : name},
                         .cgroup_suffix = CgroupSuffixOf(cgroup)});
    }
  }
  return entries;
}

}  // namespace pmud
