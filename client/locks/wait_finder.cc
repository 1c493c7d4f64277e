#include "client/locks/wait_finder.h"

#include <algorithm>

namespace pmud {

void WaitFinder::OnUnknownEvent(uint64_t time_ns) {
  losses_until_ns_ = std::max(losses_until_ns_, time_ns);
}

// Events of one time keep their order, which is the true one if they are of one thread.
void WaitFinder::Sort() {
  const auto is_earlier = [](const LockEvent& a, const LockEvent& b) {
    return a.time_ns < b.time_ns;
  };
  const auto unsorted = held_.begin() + static_cast<ptrdiff_t>(sorted_count_);
  if (!std::is_sorted(unsorted, held_.end(), is_earlier))
    std::stable_sort(unsorted, held_.end(), is_earlier);
  std::inplace_merge(held_.begin(), unsorted, held_.end(), is_earlier);
  sorted_count_ = held_.size();
}

void WaitFinder::HandleUntil(uint64_t time_ns) {
  std::erase_if(held_names_, [&](const pb::Progress::Variable& variable) {
    if (variable.time_ns() > time_ns) return false;
    processes_[variable.pid()].Name(variable.address(), variable.name());
    return true;
  });
  Sort();
  ProcessLocks* process = nullptr;
  uint32_t pid = 0;
  auto event = held_.begin();
  for (; event != held_.end() && event->time_ns <= time_ns; ++event) {
    if (process == nullptr || event->pid != pid) {
      pid = event->pid;
      process = &processes_[pid];
    }
    process->OnEvent(*event, losses_until_ns_);
  }
  held_.erase(held_.begin(), event);
  sorted_count_ = held_.size();
}

// Earlier events may yet come, so these are trusted no more than if hits had been lost.
void WaitFinder::HandleSomeEarly() {
  Sort();
  const uint64_t time_ns = held_[held_.size() / 2].time_ns;
  OnUnknownEvent(time_ns);
  HandleUntil(time_ns);
}

void WaitFinder::EndProcess(uint32_t pid) {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return;
  process->second.MoveTo(rows_);
  processes_.erase(process);
}

void WaitFinder::OnProgress(const pb::Progress& progress) {
  losses_until_ns_ = std::max(losses_until_ns_, progress.losses_until_ns());
  held_names_.insert(held_names_.end(), progress.variables().begin(), progress.variables().end());
  for (const pb::Progress::ProcessEnd& end : progress.process_ends()) {
    HandleUntil(end.time_ns());
    EndProcess(end.pid());
  }
  HandleUntil(progress.complete_until_ns());
  for (auto& [pid, process] : processes_) process.Sweep(progress.complete_until_ns());
}

std::vector<LockWaits> WaitFinder::Finish(const pb::Summary* summary) {
  if (summary == nullptr || summary->damaged() > 0) losses_until_ns_ = UINT64_MAX;
  HandleUntil(UINT64_MAX);
  while (!processes_.empty()) EndProcess(processes_.begin()->first);
  std::ranges::stable_sort(rows_, std::greater(), &LockWaits::total_ns);
  return std::move(rows_);
}

}  // namespace pmud
