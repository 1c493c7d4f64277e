// What is known of a function's frame at one instruction, and how an instruction changes that.
//
// Every address is an offset from the canonical frame address (CFA), which is the value that the
// stack pointer had in the caller, just before the call.
#pragma once

#include <cstdint>
#include <optional>

#include "symbolizer/arch/frame_steps.h"
#include "symbolizer/arch/processor.h"
#include "symbolizer/arch/prologue.h"

namespace pmud {

class FrameState {
 public:
  // The state at a function's entry.
  FrameState();

  // Returns false if no function would take that step in this state.
  bool Run(const FrameStep& step);
  void RunCall();

  // What holds at an instruction that is reached in both states. Returns nothing if they cannot
  // belong to one function.
  std::optional<FrameState> Join(const FrameState& other) const;

  // Whether all is as it was at the entry, which a return or a tail call needs.
  bool IsEmpty() const;
  // By how many bytes the stack pointer misses the alignment that a call needs, if that is known.
  std::optional<int64_t> Misalignment() const;
  // Whether the calling convention allows a call now.
  bool IsReadyForCall() const { return Misalignment() == 0 && return_address_.slot; }

  // Returns nothing if the frame, the return address or the caller's frame pointer is lost.
  std::optional<FrameShape> Shape() const;

  bool operator==(const FrameState&) const = default;

 private:
  // Where a value is that the caller needs back. It may be in both places.
  struct Kept {
    bool is_in_register = true;
    std::optional<int64_t> slot;

    bool IsLost() const { return !is_in_register && !slot; }
    Kept Join(const Kept& other) const;
    bool operator==(const Kept&) const = default;
  };

  std::optional<int64_t> AddressIn(const FrameStep& step) const;
  bool SetStackPointer(std::optional<int64_t> address);
  bool Store(uint32_t reg, std::optional<int64_t> address);

  // Where the two registers point, if that is known and in this frame.
  std::optional<int64_t> sp_ = -kReturnAddressBytes;
  std::optional<int64_t> fp_;
  Kept callers_fp_;
  Kept return_address_;
  // The link register has a return address, and not some value that the function keeps there.
  bool links_to_code_ = true;
  // It has made a call with a whole frame, so its prologue is over.
  bool has_called_ = false;
};

}  // namespace pmud
