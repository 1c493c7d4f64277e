// Works out a function's frame at each of its instructions, by following its flow of control from
// its entry. It needs neither unwind tables nor the function's size.
//
// The code does not always say whether a call returns, or where a switch leads. So each of those is
// a guess, and the calling convention checks it: the frame must be the same on every path to an
// instruction, aligned at each call, and gone at each return. A guess that breaks one of these is
// taken back.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "symbolizer/arch/instruction.h"
#include "symbolizer/elf/elf_file.h"
#include "symbolizer/frames/call_endings.h"
#include "symbolizer/frames/frame_state.h"

namespace pmud {

// The first address in `code` that is not the filling between functions, or its end.
Address SkipFilling(const ElfFile& file, Extent code);

class FunctionFrames {
 public:
  // Whether a symbol says that a function begins there. If not, the code must show it.
  enum class Entry { kKnown, kSupposed };

  // The function begins at `code.start`, and ends at `code.end` at the latest.
  FunctionFrames(const ElfFile& file, CallEndings& calls, Extent code, Entry entry);

  // Whether the code behaves as a function that begins there. If not, nothing is known of it.
  bool is_valid() const { return is_valid_; }
  bool has_return() const { return is_valid_ && evidence_.returns > 0; }
  // Where the instructions that follow the entry without a gap end.
  Address end() const { return end_; }
  // How many instructions it decoded.
  size_t work() const { return work_; }

  // The frame at the instruction that contains the address. With `is_after_call`, that must be a
  // call that ends with this byte, and the result is the frame while that is in progress.
  std::optional<FrameShape> ShapeAt(Address address, bool is_after_call) const;

 private:
  struct Visit {
    FrameState state;  // Before the instruction.
    Address end = 0;
    bool is_call = false;
    size_t case_number = 0;  // Of the case whose guess first led here, or 0.
  };
  struct Path {
    Address at = 0;
    FrameState state;
  };
  // An entry of `visits_` as it was before a change.
  struct Undo {
    Address at = 0;
    std::optional<Visit> visit;
  };
  // Signs that the code which was followed does have the frame that it was thought to have.
  struct Evidence {
    size_t returns = 0;
    size_t proper_calls = 0;
    size_t joins = 0;  // With code that was known before the current case was guessed.

    bool operator==(const Evidence&) const = default;
  };
  struct Checkpoint {
    size_t undo_count = 0;
    Evidence evidence;
  };
  struct OnlyStart {};

  // Follows nothing yet.
  FunctionFrames(const ElfFile& file, CallEndings& calls, Extent code, Entry entry,
                 OnlyStart /*tag*/)
      : file_(file), calls_(calls), code_(code), entry_(entry) {}

  // These four return false if the code contradicts the frame. `misalignment` is what each call
  // that they come to must have.
  bool FollowBranches(const Path& start, std::optional<int64_t> misalignment);
  bool FollowPath(Path path, std::optional<int64_t> misalignment, std::vector<Path>& branches);
  bool CheckCall(const FrameState& state, std::optional<int64_t> misalignment);
  bool FollowWithCalls(const Path& start, std::optional<int64_t> misalignment);

  void GuessThatCallsReturn();
  void GuessCasesOfSwitches();
  bool GuessCase(Address start);
  bool ExplainsCallsThatDoNotReturn();
  void DropCodeOfOthers();
  const Visit* VisitAround(Address address) const;

  void Record(Address at, const Visit& visit);
  Checkpoint Now() const { return {undos_.size(), evidence_}; }
  void GoBackTo(const Checkpoint& checkpoint);

  const ElfFile& file_;
  CallEndings& calls_;
  const Extent code_;
  const Entry entry_;

  std::map<Address, Visit> visits_;
  std::vector<Undo> undos_;
  Evidence evidence_;
  // The calls after which the code is still to be followed, and those that were found not to
  // return.
  std::set<Address> open_calls_;
  std::set<Address> final_calls_;
  // The indirect jumps that are made with a frame, and so stay in the function.
  std::set<Address> switches_;
  size_t case_number_ = 0;

  bool is_valid_ = false;
  Address end_ = 0;
  size_t work_ = 0;
};

}  // namespace pmud
