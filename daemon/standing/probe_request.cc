#include "daemon/standing/probe_request.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "common/os/system_lookup.h"
#include "daemon/standing/probe_totals.h"

namespace pmud {
namespace {

std::string WithoutSymlinks(const std::string& path) {
  std::error_code error;
  const std::string real_path = std::filesystem::canonical(path, error);
  return error ? path : real_path;
}

Result<Fd> OpenCgroupFolder(const std::string& path) {
  Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return FailErrno("cannot open the cgroup {}", path);
  return folder;
}

// The request refers to the probed file as descriptor 0.
pb::TraceRequest RequestFor(const ProbeConfig& config, const std::string& path) {
  // A small ring is enough, since most hits are counted in the kernel and never reach it.
  constexpr uint64_t kRingBytes = uint64_t{8} << 20;
  pb::TraceRequest request;
  pb::Spec& spec = *request.add_specs();
  spec.set_label(config.file);
  spec.set_where(config.where);
  spec.add_files()->set_path(path);
  spec.mutable_captures()->Add(config.captures.begin(), config.captures.end());
  spec.set_filter(config.filter);

  request.mutable_events()->Add(config.events.begin(), config.events.end());
  if (config.uses_patches) request.set_engine(pb::ENGINE_PATCH);
  request.set_returns(config.returns);
  request.set_max_rate(config.max_rate);
  request.set_buffer_bytes(kRingBytes);
  request.set_max_value_bytes(kMaxLabelBytes);

  pb::Grouping& grouping = *request.mutable_count_by();
  grouping.set_sum(config.sum);
  for (const std::string& key : config.by) {
    if (key == "comm") {
      grouping.set_comm(true);
    } else {
      grouping.add_values(key);
    }
  }
  return request;
}

Task<Result<TracePlan>> Plan(const pb::TraceRequest& request, std::vector<Fd> descriptors,
                             Purpose purpose, Services& services) {
  PassedFiles passed(std::move(descriptors));
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanTrace(request, purpose, passed, services));
  plan.listing.info.set_state(pb::SessionInfo::STATE_STANDING);
  co_return plan;
}

}  // namespace

Result<std::string> FindProbedFile(const ProbeConfig& config) {
  const std::optional<std::string> path = LookUpFile(config.file, InstalledLibraries);
  if (path && access(path->c_str(), F_OK) == 0) return *path;
  return Fail("there is no {} {}", config.file.starts_with('/') ? "file" : "library or command",
              config.file);
}

Task<Result<TracePlan>> PlanStandingProbe(const ProbeConfig& config, Fd file, std::string path,
                                          Purpose purpose, Services& services) {
  pb::TraceRequest request = RequestFor(config, WithoutSymlinks(path));
  std::vector<Fd> descriptors;
  descriptors.push_back(std::move(file));
  if (!config.cgroup.empty() && purpose == Purpose::kTrace) {
    PMUD_CO_ASSIGN(Fd cgroup, OpenCgroupFolder(config.cgroup));
    request.set_cgroup(descriptors.size());
    descriptors.push_back(std::move(cgroup));
  }

  co_return co_await Plan(request, std::move(descriptors), purpose, services);
}

Task<Result<TracePlan>> PlanStandingPatches(const ProbeConfig& config, FileUser user,
                                            std::string path, Services& services) {
  pb::TraceRequest request = RequestFor(config, WithoutSymlinks(path));
  std::vector<Fd> descriptors;
  descriptors.push_back(std::move(user.file));
  request.add_targets()->set_descriptor(descriptors.size());
  descriptors.push_back(std::move(user.pidfd));
  for (auto& [file_path, file] : user.all_files) {
    pb::File& expected = *request.add_expected_files();
    expected.set_descriptor(descriptors.size());
    expected.set_path(file_path);
    descriptors.push_back(std::move(file));
  }
  co_return co_await Plan(request, std::move(descriptors), Purpose::kTrace, services);
}

Task<Result<TracePlan>> PlanStandingProbeInContainer(const ProbeConfig& config,
                                                     const MatchingContainer& container,
                                                     FileOfContainer file, Services& services) {
  pb::TraceRequest request = RequestFor(config, file.inside.path);
  request.mutable_specs(0)->mutable_files(0)->set_user(file.user);
  // A node may have hundreds of these sessions.
  constexpr uint64_t kRingBytes = uint64_t{1} << 20;
  request.set_buffer_bytes(kRingBytes);
  std::vector<Fd> descriptors;
  descriptors.push_back(std::move(file.inside.file));

  PMUD_CO_ASSIGN(Fd cgroup, OpenCgroupFolder(container.cgroup_folder));
  pb::CgroupTarget& target = *request.add_cgroups();
  target.set_descriptor(descriptors.size());
  target.set_container(container.name.container);
  target.set_pod(container.name.pod);
  target.set_pod_namespace(container.name.pod_namespace);
  descriptors.push_back(std::move(cgroup));
  co_return co_await Plan(request, std::move(descriptors), Purpose::kTrace, services);
}

}  // namespace pmud
