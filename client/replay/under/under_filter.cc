#include "client/replay/under/under_filter.h"

#include <algorithm>
#include <filesystem>

#include "client/replay/reading/player.h"
#include "client/views/parts/call_nesting.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

bool CanBeReadTwice(const std::string& path) {
  std::error_code error;
  return path != "-" && std::filesystem::is_regular_file(path, error);
}

}  // namespace

class UnderFilter::CallFinder final : public TraceSink {
 public:
  explicit CallFinder(UnderFilter& filter) : filter_(filter) {}

  void OnHeader(const pb::Header& /*header*/) override {}
  void OnNotice(std::string_view /*notice*/) override {}
  void OnReset() override {}
  void OnCutShort() override { filter_.has_all_calls_ = false; }

  void OnSummary(const pb::Summary& summary) override {
    if (summary.lost() > 0 || summary.skipped() > 0) filter_.has_all_calls_ = false;
  }

  void OnSample(const Sample& sample) override {
    if (!filter_.is_under_probe_[sample.probe]) return;
    const Call& call = sample.call;
    if (!call.has_returned() && !call.age_ns) {
      filter_.has_all_calls_ = false;
      return;
    }
    Add(filter_.calls_by_owner_[OwnerOf(sample)], sample.time_ns,
        sample.end_ns() + call.age_ns.value_or(0));
  }

 private:
  // Joins the span with those that it touches, as the calls of a recursion do.
  static void Add(Spans& spans, uint64_t start_ns, uint64_t end_ns) {
    auto next = spans.upper_bound(end_ns);
    while (next != spans.begin() && std::prev(next)->second >= start_ns) {
      start_ns = std::min(start_ns, std::prev(next)->first);
      end_ns = std::max(end_ns, std::prev(next)->second);
      spans.erase(std::prev(next));
    }
    spans.emplace_hint(next, start_ns, end_ns);
  }

  UnderFilter& filter_;
};

Result<UnderFilter> UnderFilter::Bind(const std::vector<std::string>& specs,
                                      const pb::Header& header,
                                      const std::vector<std::string>& paths) {
  UnderFilter self;
  for (const std::string& spec : specs) self.patterns_.emplace_back(spec, header);
  for (const pb::Probe& probe : header.probes()) {
    const bool is_function = probe.where().empty() && probe.until().empty();
    self.is_under_probe_.push_back(is_function && self.MatchesAny(probe.path(), probe.function()));
  }
  const bool has_calls = header.has_returns() && std::ranges::count(self.is_under_probe_, true) > 0;
  if (has_calls && std::ranges::all_of(paths, CanBeReadTwice)) {
    self.has_all_calls_ = !HasLiveFilter(header);
    PMUD_TRY(self.FindCalls(paths));
  } else if (header.max_stack() == 0) {
    return Error{has_calls ? "--under must read this recording twice, as it has no stacks. Give a "
                             "file, not a pipe."
                           : "--under needs a recording that has stacks, or that has the calls of "
                             "that function, by -r. Or give --under to record.",
                 kWrongUsage};
  }
  return self;
}

Result<> UnderFilter::FindCalls(const std::vector<std::string>& paths) {
  std::vector<std::unique_ptr<Recording>> recordings;
  std::vector<Recording*> with_header;
  for (const std::string& path : paths) {
    PMUD_ASSIGN(std::unique_ptr<Recording> recording, Recording::Open(path));
    if (recording->header()) with_header.push_back(recording.get());
    recordings.push_back(std::move(recording));
  }
  const Error changed = Fail("a recording changed while it was being read. Try again.");
  if (with_header.empty()) return changed;
  const MergedHeader merged = MergeHeaders(with_header);
  if (merged.header.probes_size() != std::ssize(is_under_probe_)) return changed;
  CallFinder finder(*this);
  return Play(with_header, merged, finder, []() -> Result<> { return Ok{}; });
}

bool UnderFilter::MatchesAny(std::string_view path, std::string_view function) const {
  return std::ranges::any_of(
      patterns_, [&](const FunctionPattern& pattern) { return pattern.Matches(path, function); });
}

bool UnderFilter::IsOnStack(const Stack& stack) const {
  for (const Frame* frame : stack.frames) {
    for (const Location& location : frame->locations) {
      if (MatchesAny(frame->module, location.function)) return true;
    }
  }
  return false;
}

bool UnderFilter::IsWithinCall(const Sample& sample) const {
  const auto spans = calls_by_owner_.find(OwnerOf(sample));
  if (spans == calls_by_owner_.end()) return false;
  const auto next = spans->second.upper_bound(sample.time_ns);
  return next != spans->second.begin() && sample.time_ns < std::prev(next)->second;
}

bool UnderFilter::Admits(const Sample& sample) {
  const Stack* stack = sample.stack;
  const bool is_under =
      is_under_probe_[sample.probe] || IsWithinCall(sample) ||
      (sample.call.tail_caller && is_under_probe_[*sample.call.tail_caller]) ||
      (stack != nullptr && stack_has_function_.Get(stack->id, [&] { return IsOnStack(*stack); }));
  const bool has_whole_stack = stack != nullptr && IsWholeStack(*stack);
  if (!is_under && !has_whole_stack && !has_all_calls_) undecided_ += sample.count;
  (is_under ? admitted_ : rejected_) += sample.count;
  return is_under;
}

std::vector<std::string> UnderFilter::Notices() const {
  std::vector<std::string> notices;
  if (undecided_ > 0) {
    notices.push_back(fmt::format(
        "--under left out {} that may have been under it. Only a whole stack could tell. Record "
        "with a larger --max-stack, or give --under to record.",
        Counted(undecided_, "sample")));
  }
  if (admitted_ == 0 && rejected_ > 0) {
    notices.emplace_back(
        "no sample is under that function. A replay knows it by the name that its stacks show.");
  }
  return notices;
}

}  // namespace pmud
