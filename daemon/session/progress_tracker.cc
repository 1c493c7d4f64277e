#include "daemon/session/progress_tracker.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/clock.h"

namespace pmud {
namespace {

// Past this, a process's addresses are forgotten, and are looked up again as they come.
constexpr size_t kMaxKnownAddresses = size_t{1} << 20;
// The most that one Progress looks up.
constexpr size_t kMaxUnnamedAddresses = size_t{1} << 16;

// Unlike HasExited, this is false for a zombie.
bool HasBeenReaped(uint32_t pid) { return kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH; }

pb::Progress::ProcessEnd EndOfProcess(uint32_t pid, uint64_t time_ns, bool is_exec) {
  pb::Progress::ProcessEnd end;
  end.set_pid(pid);
  end.set_time_ns(time_ns);
  end.set_is_exec(is_exec);
  return end;
}

}  // namespace

ProgressTracker::ProgressTracker(const TracePlan& plan, Unwinder& unwinder,
                                 SymbolizerClient& symbolizer)
    : plan_(plan), unwinder_(unwinder), symbolizer_(symbolizer) {
  unwinder_.mappings().KeepExecs();
}

void ProgressTracker::SelectProcess(uint32_t pid) {
  last_pid_ = pid;
  last_process_ = &processes_[pid];
}

void ProgressTracker::NoteAddress(const Hit& hit) {
  const bool is_known = hit.values != nullptr && (hit.values->unknown & 1) == 0;
  if (!is_known || unnamed_.size() >= kMaxUnnamedAddresses) return;
  const uint64_t address = hit.values->slots[0];
  if (last_process_->addresses.size() >= kMaxKnownAddresses) last_process_->addresses.clear();
  const bool is_new = last_process_->addresses.insert(address).second;
  if (!is_new) return;
  pb::Progress::Variable& variable = unnamed_.emplace_back();
  variable.set_pid(hit.header.pid);
  variable.set_time_ns(hit.header.time_ns);
  variable.set_address(address);
}

void ProgressTracker::NoteGap() {
  has_gaps_ = true;
  has_news_ = true;
  losses_until_ns_ = NowNs();
}

void ProgressTracker::NoteLosses(uint64_t lost, uint64_t late_processes) {
  // Such a process gets its probes one by one while it runs.
  if (late_processes > std::exchange(late_processes_, late_processes)) NoteGap();
  if (lost <= lost_) return;
  lost_ = lost;
  has_news_ = true;
  losses_until_ns_ = NowNs();
}

void ProgressTracker::NoteProcessEnds() {
  MappingTracker& mappings = unwinder_.mappings();
  mappings.Update();
  // An exec may have been among the events that were dropped.
  if (mappings.overflows() > std::exchange(mapping_overflows_, mappings.overflows())) NoteGap();
  for (const MappingTracker::Exec& exec : mappings.TakeExecs())
    ends_.push_back(EndOfProcess(exec.pid, exec.time_ns, /*is_exec=*/true));
  for (auto& [pid, process] : processes_) {
    if (process.has_exited || !HasBeenReaped(pid)) continue;
    process.has_exited = true;
    ends_.push_back(EndOfProcess(pid, NowNs(), /*is_exec=*/false));
  }
  std::ranges::stable_sort(ends_, {}, &pb::Progress::ProcessEnd::time_ns);
}

// The kernel tells of every process's exec. Those of other users' processes must not be passed on.
void ProgressTracker::AddProcessEnds(uint64_t until_ns, pb::Progress& progress) {
  size_t count = 0;
  for (; count < ends_.size() && ends_[count].time_ns() <= until_ns; ++count) {
    const pb::Progress::ProcessEnd& end = ends_[count];
    const auto process = processes_.find(end.pid());
    if (process == processes_.end()) continue;
    *progress.add_process_ends() = end;
    process->second.addresses.clear();
    if (!end.is_exec()) processes_.erase(process);
  }
  ends_.erase(ends_.begin(), ends_.begin() + static_cast<ptrdiff_t>(count));
  last_pid_ = UINT32_MAX;
}

// A file's data follows its code.
ProgressTracker::LookupsByMapping ProgressTracker::TakeLookups() {
  LookupsByMapping by_mapping;
  for (pb::Progress::Variable& variable : std::exchange(unnamed_, {})) {
    const auto pid = static_cast<pid_t>(variable.pid());
    const Mapping* code =
        unwinder_.mappings().history().FindFileBelow(pid, variable.time_ns(), variable.address());
    if (code == nullptr) continue;
    CodeFile* file = unwinder_.files().Find(pid, variable.time_ns(), *code);
    if (file == nullptr) continue;
    Lookups& lookups = by_mapping[{file, code->file_offset}];
    lookups.distances.push_back(variable.address() - code->start);
    lookups.variables.push_back(std::move(variable));
  }
  return by_mapping;
}

Task<> ProgressTracker::AddVariables(pb::Progress& progress) {
  LookupsByMapping by_mapping = TakeLookups();
  for (auto& mapping_and_lookups : by_mapping) {
    Lookups& lookups = mapping_and_lookups.second;
    sym::Question question;
    sym::NameVariables& asked = *question.mutable_variables();
    asked.set_mapped_offset(mapping_and_lookups.first.second);
    asked.mutable_distances()->Add(lookups.distances.begin(), lookups.distances.end());
    const Result<sym::Answer> answer =
        co_await symbolizer_.Ask(*mapping_and_lookups.first.first, std::move(question));
    if (!answer.ok()) continue;
    for (int i = 0; i < answer->variables().names_size(); ++i) {
      if (answer->variables().names(i).empty()) continue;
      lookups.variables[i].set_name(answer->variables().names(i));
      *progress.add_variables() = std::move(lookups.variables[i]);
    }
  }
}

Task<std::optional<pb::Progress>> ProgressTracker::Take(uint64_t complete_until_ns, bool is_last) {
  pb::Progress progress;
  NoteProcessEnds();
  co_await AddVariables(progress);
  AddProcessEnds(is_last ? UINT64_MAX : complete_until_ns, progress);

  if (std::exchange(has_news_, false)) news_until_ns_ = NowNs();
  const bool is_known = told_until_ns_ >= news_until_ns_ && progress.process_ends().empty();
  if (is_known && !is_last) co_return std::nullopt;
  told_until_ns_ = complete_until_ns;
  progress.set_complete_until_ns(complete_until_ns);
  progress.set_lost(lost_);
  progress.set_has_gaps(has_gaps_);
  progress.set_losses_until_ns(losses_until_ns_);
  co_return progress;
}

}  // namespace pmud
