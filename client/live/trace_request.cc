#include "client/live/trace_request.h"

#include "client/live/related_specs.h"
#include "client/targets/code_copiers.h"
#include "client/targets/debuginfod.h"
#include "client/targets/search/spec_search.h"
#include "common/limits.h"
#include "common/text.h"

namespace pmud {
namespace {

// Totals are taken with no more of each stack than their keys need.
uint32_t FramesToCapture(const ViewOptions& view) {
  const bool shows_stacks =
      !view.totals || view.keeps_stacks_apart() || view.opens_to_stacks || view.slowest > 0;
  if (!shows_stacks) return view.by.frames_needed();
  // A tree shows no frames, but only a whole stack can tell it where a call belongs.
  constexpr uint32_t kDefaultFramesForTree = 1024;
  return view.max_stack.value_or(view.format.is_call_tree() ? kDefaultFramesForTree
                                                            : kDefaultMaxStack);
}

pb::Grouping GroupingOf(const ViewOptions& view) {
  pb::Grouping grouping;
  grouping.set_stack(view.keeps_stacks_apart());
  grouping.set_caller(view.by.caller);
  grouping.set_pid(view.by.pid);
  grouping.set_tid(view.by.tid);
  grouping.set_comm(view.by.comm);
  grouping.set_container(view.by.container);
  grouping.set_pod(view.by.pod);
  grouping.set_pod_namespace(view.by.pod_namespace);
  grouping.mutable_values()->Add(view.by.values.begin(), view.by.values.end());
  grouping.set_sum(view.sum);
  grouping.set_slowest(view.slowest);
  grouping.set_ignores_stacks(!view.keeps_stacks_apart() && !view.by.caller &&
                              !view.opens_to_stacks);
  grouping.set_interval_ns(std::max(view.interval_ns, view.slice_ns));
  return grouping;
}

pb::TraceRequest SettingsOf(const LiveOptions& options) {
  const RequestOptions& request = options.request;
  const TargetOptions& targets = options.targets;
  const ViewOptions& view = options.view;
  pb::TraceRequest settings;
  settings.set_engine(request.engine);
  settings.set_returns(request.returns);
  settings.set_key(request.key);
  settings.set_until_key(request.until_key);
  settings.set_slower_than_ns(request.slower_than_ns);
  settings.mutable_events()->Add(request.events.begin(), request.events.end());
  settings.set_default_events(request.default_events);
  settings.set_max_value_bytes(request.max_value_bytes);
  settings.set_duration_ns(request.duration_ns);
  settings.set_buffer_bytes(request.buffer_bytes);
  settings.set_sample_every(request.sample_every);
  settings.set_max_rate(request.max_rate);
  settings.set_detach(request.detach);
  settings.set_backlog_bytes(request.backlog_bytes);
  settings.mutable_invocation()->Add(request.invocation.begin(), request.invocation.end());
  settings.set_subject(request.subject);
  settings.set_progress(request.progress);

  settings.set_follow(targets.follow);
  settings.mutable_command()->Add(targets.command.begin(), targets.command.end());

  settings.set_max_stack(FramesToCapture(view));
  if (view.why) settings.mutable_why()->set_max_stack(view.max_stack.value_or(kDefaultMaxStack));
  settings.set_no_inline(view.no_inline);
  settings.set_native(view.native);
  settings.set_max_samples(view.max_samples.value_or(0));
  // The views of a subject, such as OpenCL, must see each call even to show only totals.
  if (view.totals && request.subject.empty()) *settings.mutable_count_by() = GroupingOf(view);
  return settings;
}

pb::Spec& AddSpecFor(PlannedSpec::Role role, pb::TraceRequest& trace) {
  if (role == PlannedSpec::Role::kUntil) return *trace.mutable_until();
  return role == PlannedSpec::Role::kUnder ? *trace.add_under() : *trace.add_specs();
}

void AppendFiles(const std::vector<FoundFile>& more, std::vector<FoundFile>& files) {
  files.insert(files.end(), more.begin(), more.end());
}

// `target_files` begins with the command's program.
Result<> CheckCommandSurvivesProbes(const std::vector<std::string>& command,
                                    const std::vector<FoundFile>& probed,
                                    const std::vector<FoundFile>& target_files) {
  for (const FoundFile& file : probed) {
    const bool is_program = !target_files.empty() && file.fd == target_files.front().fd;
    PMUD_TRY(CheckCodeStaysInPlace(command, file.path, is_program));
  }
  return Ok{};
}

std::vector<std::string> NoticesOfUnusedFiles(const LiveOptions& options,
                                              const FileFinder& finder) {
  // With --follow a child may use the file. With a subject, the user did not choose it.
  if (options.targets.follow || !options.request.subject.empty()) return {};
  std::vector<std::string> notices;
  for (const std::string& label : finder.unused_labels()) {
    notices.push_back(fmt::format(
        "the target does not use {} yet, so there are hits only if it loads or execs it later.",
        label));
  }
  return notices;
}

}  // namespace

SpecPlanner SpecsAsTyped(const SpecOptions& options) {
  return [options](FileFinder& finder) -> Result<std::vector<PlannedSpec>> {
    pb::Spec settings;
    settings.mutable_captures()->Add(options.captures.begin(), options.captures.end());
    settings.set_all_args(options.all_args);
    settings.set_filter(options.filter);
    settings.set_uretprobe(options.uretprobe);
    std::vector<PlannedSpec> specs;
    PMUD_ASSIGN(std::vector<FoundSpec> all, FindSpecs(options.specs, finder));
    specs.reserve(all.size());
    for (FoundSpec& found : all) specs.push_back({std::move(found), settings});
    PMUD_TRY(AddRelatedSpecs(options, finder, specs));
    return specs;
  };
}

Result<TraceRequest> TraceRequest::Prepare(Purpose purpose, const LiveOptions& options,
                                           const SpecPlanner& plan_specs,
                                           const TargetCommand* command) {
  TraceRequest request;
  request.purpose_ = purpose;
  request.command_ = command;
  request.settings_ = SettingsOf(options);
  if (purpose == Purpose::kExplain) {
    request.settings_.set_max_stack(0);
    request.settings_.clear_why();
  }

  PMUD_ASSIGN(request.targets_, OpenTargets(options.targets));
  const std::string program = command != nullptr ? command->program() : "";
  PMUD_ASSIGN(FileFinder finder,
              FileFinder::For(options.targets, request.targets_, program, options.socket));
  PMUD_ASSIGN(request.specs_, plan_specs(finder));

  std::vector<FoundFile> probed;
  for (const PlannedSpec& spec : request.specs_) AppendFiles(spec.found.files, probed);
  const std::vector<FoundFile> target_files = finder.FilesOfTargets();
  if (command != nullptr && purpose == Purpose::kTrace)
    PMUD_TRY(CheckCommandSurvivesProbes(options.targets.command, probed, target_files));
  request.expected_files_ = target_files;
  AppendFiles(finder.FilesToCome(probed), request.expected_files_);
  if (request.settings_.max_stack() > 0 && !request.settings_.native())
    AppendFiles(finder.PythonsToCome(options.targets.command), request.expected_files_);

  std::vector<FoundFile> need_debug_info = probed;
  if (request.settings_.max_stack() > 0 || request.settings_.why().max_stack() > 0)
    AppendFiles(target_files, need_debug_info);
  FetchDebugFiles(need_debug_info, finder.reading());

  request.notices_ = NoticesOfUnusedFiles(options, finder);
  // A patch is in a process, so it cannot wait for whoever enters a cgroup.
  if (options.targets.has_containers() && options.request.engine == pb::ENGINE_PATCH) {
    PMUD_TRY(OpenFirstProcessesOfContainers(request.targets_));
    request.settings_.set_follow(true);
    request.notices_.emplace_back(
        "patches follow the processes that are in the container now, and their children. One that "
        "the runtime starts later, as for exec or a restart, is traced only with --engine uprobe.");
  }
  if (command != nullptr && options.targets.has_running_processes() && !options.request.detach) {
    request.notices_.push_back(fmt::format("{} is traced too, and the trace ends when it does.",
                                           BaseName(command->program())));
  }
  return request;
}

Result<pb::Reply> TraceRequest::Ask(DaemonLink& daemon) const {
  pb::Request request;
  pb::TraceRequest& trace =
      purpose_ == Purpose::kExplain ? *request.mutable_explain() : *request.mutable_trace();
  trace = settings_;
  if (trace.count_by().tid()) PMUD_TRY(daemon.RequireRevision(1, "--by tid"));
  const pb::Grouping& by = trace.count_by();
  if (by.container() || by.pod() || by.pod_namespace() || !targets_.containers.cgroups.empty())
    PMUD_TRY(daemon.RequireRevision(2, "containers and pods"));
  PMUD_TRY(targets_.debug_folders.AddTo(request, daemon));
  for (const PlannedSpec& spec : specs_) {
    pb::Spec& message = AddSpecFor(spec.role, trace);
    message = PassSpec(daemon, spec.found);
    message.MergeFrom(spec.settings);
  }
  for (const FoundFile& file : expected_files_)
    *trace.add_expected_files() = PassFile(daemon, file);
  for (const OpenedProcess& process : targets_.processes) {
    pb::Target& target = *trace.add_targets();
    target.set_descriptor(daemon.Pass(process.pidfd.get()));
    target.set_name(process.name);
  }
  if (targets_.cgroup.folder.valid()) trace.set_cgroup(daemon.Pass(targets_.cgroup.folder.get()));
  for (const OpenedContainers::Cgroup& cgroup : targets_.containers.cgroups) {
    pb::CgroupTarget& target = *trace.add_cgroups();
    target.set_descriptor(daemon.Pass(cgroup.folder.get()));
    target.set_container(cgroup.name.container);
    target.set_pod(cgroup.name.pod);
    target.set_pod_namespace(cgroup.name.pod_namespace);
  }
  if (command_ != nullptr) {
    pb::Target& target = *trace.add_targets();
    target.set_descriptor(daemon.Pass(command_->pidfd()));
    target.set_from_exec(true);
    target.set_name(std::string(BaseName(command_->program())));
  }
  return daemon.Ask(request);
}

}  // namespace pmud
