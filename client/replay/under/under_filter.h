// Applies --under to a recording. Either of two things shows that a hit was under a function:
//
// - The function is on the hit's stack.
// - The recording has the function's own calls, and the hit lies within one. That holds even if the
//   function has left the stack by a tail jump. A call comes after the hits within it, so the
//   recording is read once beforehand to find them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <string>
#include <vector>

#include "client/replay/under/function_pattern.h"
#include "client/views/by_id.h"
#include "common/result.h"
#include "trace/model.h"

namespace pmud {

class UnderFilter {
 public:
  // `header` is that of the merged recordings at `paths`. It fails if they have neither of the two.
  static Result<UnderFilter> Bind(const std::vector<std::string>& specs, const pb::Header& header,
                                  const std::vector<std::string>& paths);

  bool Admits(const Sample& sample);
  // Call this when the ids of stacks begin again.
  void ForgetStacks() { stack_has_function_.Clear(); }
  // What the user should know at the end.
  std::vector<std::string> Notices() const;

 private:
  class CallFinder;
  // The key is the start of a call, and the value is its end. They do not overlap.
  using Spans = std::map<uint64_t, uint64_t>;

  Result<> FindCalls(const std::vector<std::string>& paths);
  bool MatchesAny(std::string_view path, std::string_view function) const;
  bool IsOnStack(const Stack& stack) const;
  bool IsWithinCall(const Sample& sample) const;

  std::vector<FunctionPattern> patterns_;
  // For each probe, whether it is on one of the functions.
  std::vector<bool> is_under_probe_;
  ById<bool> stack_has_function_;

  boost::unordered_flat_map<uint64_t, Spans> calls_by_owner_;
  // Whether those are all the calls that there were, so that a hit outside them needs no stack.
  bool has_all_calls_ = false;

  uint64_t admitted_ = 0;
  uint64_t rejected_ = 0;
  uint64_t undecided_ = 0;
};

}  // namespace pmud
