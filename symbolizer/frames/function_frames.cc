#include "symbolizer/frames/function_frames.h"

#include <algorithm>

namespace pmud {
namespace {

using Flow = Instruction::Flow;

constexpr size_t kMaxInstructionsOfFunction = 200'000;

}  // namespace

Address SkipFilling(const ElfFile& file, Extent code) {
  Address at = code.start;
  while (at < code.end) {
    const std::string_view bytes = file.CodeAt(at);
    if (kFixedInstructionBytes == 0 && bytes.starts_with('\0')) {
      ++at;
      continue;
    }
    const std::optional<Instruction> instruction = Decode(bytes, at);
    if (!instruction || (!instruction->does_nothing && instruction->flow != Flow::kStop)) return at;
    at = instruction->end;
  }
  return code.end;
}

FunctionFrames::FunctionFrames(const ElfFile& file, CallEndings& calls, Extent code, Entry entry)
    : FunctionFrames(file, calls, code, entry, OnlyStart{}) {
  if (!FollowWithCalls({code.start, FrameState()}, std::nullopt)) return;
  GuessCasesOfSwitches();
  if (evidence_.returns == 0) DropCodeOfOthers();
  const bool is_confirmed =
      entry == Entry::kKnown || evidence_.returns + evidence_.proper_calls > 0;
  is_valid_ = is_confirmed && ExplainsCallsThatDoNotReturn() && work_ <= kMaxInstructionsOfFunction;
  undos_ = {};
}

bool FunctionFrames::FollowWithCalls(const Path& start, std::optional<int64_t> misalignment) {
  if (!FollowBranches(start, misalignment)) return false;
  GuessThatCallsReturn();
  return true;
}

// Goes as far as it can without a guess.
bool FunctionFrames::FollowBranches(const Path& start, std::optional<int64_t> misalignment) {
  std::vector<Path> branches{start};
  while (!branches.empty()) {
    const Path path = branches.back();
    branches.pop_back();
    if (!FollowPath(path, misalignment, branches)) return false;
  }
  return true;
}

bool FunctionFrames::FollowPath(Path path, std::optional<int64_t> misalignment,
                                std::vector<Path>& branches) {
  auto& [at, state] = path;
  while (code_.Contains(at)) {
    size_t case_number = case_number_;
    if (const auto earlier = visits_.find(at); earlier != visits_.end()) {
      const std::optional<FrameState> joined = earlier->second.state.Join(state);
      if (!joined) return false;
      case_number = earlier->second.case_number;
      if (case_number != case_number_) ++evidence_.joins;
      if (*joined == earlier->second.state) return true;
      state = *joined;
    }
    ++work_;
    const std::optional<Instruction> instruction = Decode(file_.CodeAt(at), at);
    if (!instruction || work_ > kMaxInstructionsOfFunction) return false;
    Record(at, {state, instruction->end, instruction->flow == Flow::kCall, case_number});
    for (const FrameStep& step : FrameStepsOf(file_.CodeAt(at))) {
      if (!state.Run(step)) return false;
    }

    switch (instruction->flow) {
      case Flow::kNext:
        break;
      case Flow::kJump:
        branches.push_back({*instruction->destination, state});
        if (instruction->taken_when == Instruction::kAlways) return true;
        break;
      case Flow::kCall:
        if (calls_.MayReturn(*instruction)) open_calls_.insert(at);
        return CheckCall(state, misalignment);
      case Flow::kIndirectJump:
        if (!state.IsEmpty()) switches_.insert(at);
        return true;
      case Flow::kReturn:
        ++evidence_.returns;
        return state.IsEmpty();
      case Flow::kStop:
        return true;
    }
    at = instruction->end;
  }
  return true;
}

// GCC leaves the stack misaligned for a callee that it knows not to mind. So only a change of the
// alignment is a contradiction. It comes of running on into the next function.
bool FunctionFrames::CheckCall(const FrameState& state, std::optional<int64_t> misalignment) {
  if (misalignment && state.Misalignment() && state.Misalignment() != misalignment) return false;
  if (state.IsReadyForCall()) ++evidence_.proper_calls;
  // A call without a frame is what the middle of a function looks like, when taken for an entry.
  return entry_ == Entry::kKnown || !state.IsEmpty();
}

// The calls that do not return are mostly at a function's end, so they are tried last.
void FunctionFrames::GuessThatCallsReturn() {
  while (!open_calls_.empty()) {
    const Address call = open_calls_.extract(open_calls_.begin()).value();
    const auto visit = visits_.find(call);
    if (visit == visits_.end()) continue;
    Path next{visit->second.end, visit->second.state};
    next.state.RunCall();
    const Checkpoint before = Now();
    if (FollowBranches(next, next.state.Misalignment())) continue;
    GoBackTo(before);
    final_calls_.insert(call);
  }
}

// Takes each gap after the entry for a case, until one is not.
void FunctionFrames::GuessCasesOfSwitches() {
  end_ = code_.start;
  while (true) {
    const auto visit = visits_.find(end_);
    if (visit != visits_.end()) {
      end_ = visit->second.end;
      continue;
    }
    const auto next_visit = visits_.upper_bound(end_);
    const Address gap_end = next_visit == visits_.end() ? code_.end : next_visit->first;
    const Address start = SkipFilling(file_, {end_, gap_end});
    if (start >= code_.end || (start < gap_end && !GuessCase(start))) return;
    end_ = start;
  }
}

bool FunctionFrames::GuessCase(Address start) {
  // Those that were found by a guess which was taken back are no longer known.
  std::erase_if(switches_, [this](Address jump) { return !visits_.contains(jump); });
  if (switches_.empty()) return false;
  auto nearest = switches_.lower_bound(start);
  if (nearest != switches_.begin()) --nearest;

  const Checkpoint before = Now();
  const size_t final_calls_before = final_calls_.size();
  const FrameState state = visits_.at(*nearest).state;
  ++case_number_;
  const bool fits = FollowWithCalls({start, state}, /*misalignment=*/0);
  // A call is no evidence if it needed a prologue, or if the code after it contradicts the frame.
  Evidence found = evidence_;
  if (!state.IsReadyForCall() || final_calls_.size() > final_calls_before)
    found.proper_calls = before.evidence.proper_calls;
  if (fits && found != before.evidence) return true;
  GoBackTo(before);
  return false;
}

// If a call does not return, then something else leads to the code after it, or another function
// begins there. Otherwise the contradiction that was blamed on the call came of an earlier guess.
bool FunctionFrames::ExplainsCallsThatDoNotReturn() {
  return std::ranges::all_of(final_calls_, [this](Address call) {
    const auto visit = visits_.find(call);
    if (visit == visits_.end()) return true;
    const Address next = SkipFilling(file_, {visit->second.end, code_.end});
    if (visits_.contains(next)) return true;
    FunctionFrames other(file_, calls_, code_, Entry::kSupposed, OnlyStart{});
    other.work_ = work_;
    const bool is_function = other.FollowBranches({next, FrameState()}, std::nullopt);
    work_ = other.work_;
    return is_function;
  });
}

// Without a return, little checks the guesses. The blocks that report errors often lie side by
// side, apart from their functions, and each ends with a call. So this ends the function at the
// first call that is followed by code to which some other function leads.
void FunctionFrames::DropCodeOfOthers() {
  const auto is_from_elsewhere = [this](const PossibleBranch& branch) {
    return VisitAround(branch.source) == nullptr;
  };
  for (const auto& [at, visit] : visits_) {
    if (!visit.is_call) continue;
    const Address next = SkipFilling(file_, {visit.end, code_.end});
    if (!visits_.contains(next)) continue;
    if (std::ranges::none_of(calls_.FarBranchesTo(next), is_from_elsewhere)) continue;
    end_ = std::min(end_, visit.end);
    visits_.erase(visits_.upper_bound(at), visits_.end());
    return;
  }
}

const FunctionFrames::Visit* FunctionFrames::VisitAround(Address address) const {
  const auto next = visits_.upper_bound(address);
  if (next == visits_.begin()) return nullptr;
  const Visit& visit = std::prev(next)->second;
  return address < visit.end ? &visit : nullptr;
}

void FunctionFrames::Record(Address at, const Visit& visit) {
  const auto [entry, is_new] = visits_.try_emplace(at, visit);
  undos_.push_back({at, is_new ? std::nullopt : std::optional(entry->second)});
  entry->second = visit;
}

void FunctionFrames::GoBackTo(const Checkpoint& checkpoint) {
  for (; undos_.size() > checkpoint.undo_count; undos_.pop_back()) {
    const auto& [at, visit] = undos_.back();
    if (visit) {
      visits_[at] = *visit;
    } else {
      visits_.erase(at);
    }
  }
  evidence_ = checkpoint.evidence;
}

std::optional<FrameShape> FunctionFrames::ShapeAt(Address address, bool is_after_call) const {
  const Visit* visit = is_valid_ ? VisitAround(address) : nullptr;
  if (visit == nullptr) return std::nullopt;
  if (!is_after_call) return visit->state.Shape();
  if (!visit->is_call || address + 1 != visit->end) return std::nullopt;
  FrameState state = visit->state;
  state.RunCall();
  return state.Shape();
}

}  // namespace pmud
