#include "client/replay/process_selection.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.h"

namespace pmud {

ProcessSelection::ProcessSelection(const SelectionOptions& options, const pb::Header& header) {
  constexpr size_t kMaxCommBytes = 15;
  for (const pid_t pid : options.pids) {
    if (by_pid_.contains(pid)) continue;
    by_pid_.emplace(pid, choices_.size());
    choices_.push_back({fmt::format("process {}", pid)});
  }
  for (const std::string& name : options.process_names) {
    const std::string_view comm = BaseName(name).substr(0, kMaxCommBytes);
    for (const pb::Thread& target : header.targets()) {
      if (target.comm() == name || target.comm() == comm)
        by_pid_.emplace(target.pid(), choices_.size());
    }
    by_comm_.emplace(comm, choices_.size());
    choices_.push_back({fmt::format("a process named \"{}\"", name)});
  }
}

bool ProcessSelection::Admit(const Thread& thread) {
  bool is_selected = false;
  const auto note = [&](const auto& range) {
    for (auto entry = range.first; entry != range.second; ++entry) {
      choices_[entry->second].was_seen = true;
      is_selected = true;
    }
  };
  note(by_pid_.equal_range(thread.pid));
  note(by_comm_.equal_range(thread.comm));
  return is_selected;
}

bool ProcessSelection::has_admitted_any() const {
  return is_everything() || std::ranges::any_of(choices_, &Choice::was_seen);
}

std::vector<std::string> ProcessSelection::NoticesOfUnseen() const {
  std::vector<std::string> notices;
  for (const Choice& choice : choices_) {
    if (!choice.was_seen)
      notices.push_back(fmt::format("no sample is of {}. See replay --info.", choice.description));
  }
  return notices;
}

}  // namespace pmud
