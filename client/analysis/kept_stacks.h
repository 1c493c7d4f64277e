// Keeps stacks until the end of a trace, and gives each distinct one a small number.
//
// The stacks of a trace go away at each of its resets, and come again under other ids. A block of
// memory may outlive many resets, so it holds one of these numbers instead.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "client/views/by_id.h"
#include "client/views/parts/shown_stack.h"
#include "trace/model.h"

namespace pmud {

using StackNumber = uint32_t;

class KeptStacks {
 public:
  // Stacks that differ only in frames that will not be shown get the same number.
  void KeepOnly(uint32_t max_frames, HiddenFrames hidden);

  StackNumber NumberOf(const Stack& stack) {
    return numbers_by_id_.Get(stack.id, [&] { return Keep(stack); });
  }
  // Call this at each reset of the trace.
  void ForgetIds();

  // The result's frames live as long as this object.
  Stack Get(StackNumber number) const;

 private:
  // How the stack ends, and then the numbers of its frames.
  using StackKey = std::vector<uint32_t>;
  // The module, its build id, the address, and the innermost function and line there. Probes that
  // share an instruction, and generated code, can give one address several names.
  using FrameKey = std::tuple<const char*, const char*, uint64_t, const char*, const char*,
                              uint32_t, pb::Language>;

  StackNumber Keep(const Stack& stack);
  uint32_t KeepFrame(const Frame& frame);
  std::string_view KeepText(std::string_view text);

  uint32_t max_frames_ = UINT32_MAX;
  HiddenFrames hidden_;

  std::set<std::string, std::less<>> texts_;
  std::deque<Frame> frames_;
  std::map<FrameKey, uint32_t> frame_numbers_;
  std::unordered_map<StackKey, StackNumber, boost::hash<StackKey>> numbers_;
  std::vector<const StackKey*> keys_;  // By number.

  // These two hold until the next reset.
  ById<StackNumber> numbers_by_id_;
  boost::unordered_flat_map<const Frame*, uint32_t> frame_numbers_by_pointer_;
};

}  // namespace pmud
