// Keeps copies of a trace's stacks, threads and text that outlast its resets. Things that are equal
// get the same copy, so copies can be compared by their addresses.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "client/views/by_id.h"
#include "trace/model.h"

namespace pmud {

class LastingCopies {
 public:
  // Null stays null. A copy's id is 0.
  const Stack* Of(const Stack* stack);
  const Thread* Of(const Thread* thread);
  std::string_view Of(std::string_view text);

  // Call this at a reset, when the trace's ids get new meanings.
  void ForgetIds();

 private:
  // The module, its build id, the address, and the innermost function, file and line.
  using FrameKey = std::tuple<std::string_view, std::string_view, uint64_t, std::string_view,
                              std::string_view, uint32_t>;
  using StackKey = std::pair<std::vector<const Frame*>, pb::StackEnd>;
  // The host, the pid, the tid and the name.
  using ThreadKey = std::tuple<std::string_view, uint32_t, uint32_t, std::string>;

  const Frame* Of(const Frame& frame);

  std::set<std::string, std::less<>> texts_;
  std::map<FrameKey, Frame> frames_;
  std::map<StackKey, Stack> stacks_;
  std::map<ThreadKey, Thread> threads_;
  ById<const Stack*> stacks_by_id_;
  ById<const Thread*> threads_by_id_;
};

}  // namespace pmud
