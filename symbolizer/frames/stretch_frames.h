// Finds the functions in a stretch of code that has no symbols, and the frame at any instruction of
// theirs. In a stripped musl, most functions lie in such stretches between the exported ones.
//
// Where one function ends, another is supposed to begin, and FunctionFrames checks that. The
// stretch is read from its start, as far as it is asked about, so an answer does not depend on the
// questions before it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "symbolizer/frames/function_frames.h"

namespace pmud {

class StretchFrames {
 public:
  // `first` says what is known of the stretch's first byte.
  StretchFrames(const ElfFile& file, CallEndings& calls, Extent stretch,
                FunctionFrames::Entry first)
      : file_(file), calls_(calls), stretch_(stretch), first_(first), next_(stretch.start) {}

  // As in FunctionFrames.
  std::optional<FrameShape> ShapeAt(Address address, bool is_after_call);

 private:
  void FindFunctionsUpTo(Address address);
  Address EndOfStraightCode(Address start);
  FunctionFrames Follow(Address entry) const;

  const ElfFile& file_;
  CallEndings& calls_;
  const Extent stretch_;
  const FunctionFrames::Entry first_;

  std::vector<Address> entries_;  // Sorted.
  Address next_;                  // The code before this has been searched.
  size_t work_ = 0;
  // The functions that were last asked about, by their entries.
  std::map<Address, FunctionFrames> recent_;
};

}  // namespace pmud
