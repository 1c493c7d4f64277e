#include "symbolizer/frames/stretch_frames.h"

#include <algorithm>

namespace pmud {
namespace {

// Decoding so many takes a few seconds.
constexpr size_t kMaxInstructionsOfStretch = 3'000'000;
// A function with a gap that could not be explained may go on after what seem to be others.
constexpr size_t kFunctionsToTry = 4;

}  // namespace

FunctionFrames StretchFrames::Follow(Address entry) const {
  const bool is_first = entry == stretch_.start;
  return {
      file_, calls_, {entry, stretch_.end}, is_first ? first_ : FunctionFrames::Entry::kSupposed};
}

// Returns the next address at which a function could begin.
Address StretchFrames::EndOfStraightCode(Address start) {
  for (Address at = start; at < stretch_.end;) {
    ++work_;
    const std::optional<Instruction> instruction = Decode(file_.CodeAt(at), at);
    if (!instruction) return at + std::max<uint64_t>(kFixedInstructionBytes, 1);
    at = instruction->end;
    if (instruction->flow == Instruction::Flow::kCall || !MayGoOn(*instruction)) return at;
  }
  return stretch_.end;
}

void StretchFrames::FindFunctionsUpTo(Address address) {
  while (next_ <= address && next_ < stretch_.end && work_ < kMaxInstructionsOfStretch) {
    const FunctionFrames function = Follow(next_);
    work_ += function.work();
    if (function.is_valid()) entries_.push_back(next_);
    const Address end = function.is_valid() ? function.end() : EndOfStraightCode(next_);
    next_ = SkipFilling(file_, {end, stretch_.end});
  }
}

std::optional<FrameShape> StretchFrames::ShapeAt(Address address, bool is_after_call) {
  FindFunctionsUpTo(address);
  if (address >= next_) return std::nullopt;
  if (recent_.size() > 2 * kFunctionsToTry) recent_.clear();
  auto entry = std::ranges::upper_bound(entries_, address);
  for (size_t tried = 0; tried < kFunctionsToTry && entry != entries_.begin(); ++tried) {
    --entry;
    if (!recent_.contains(*entry)) recent_.emplace(*entry, Follow(*entry));
    if (const auto shape = recent_.at(*entry).ShapeAt(address, is_after_call)) return shape;
  }
  return std::nullopt;
}

}  // namespace pmud
