// Helps to relate the calls of a trace to each other. Two can lie within each other only if they
// have one owner, and a filter may have left out those between them.
#pragma once

#include <functional>

#include "trace/model.h"

namespace pmud {

// Returns a number that stands for the sample's goroutine, or else for its thread.
inline uint64_t OwnerOf(const Sample& sample) {
  const Thread& thread = *sample.thread;
  const uint64_t within_process = sample.call.goroutine != 0 ? sample.call.goroutine : thread.tid;
  // The factor is odd, so no two owners within a process get the same number.
  const uint64_t owner = within_process * 0x9e3779b97f4a7c15 + thread.pid;
  return thread.host.empty() ? owner : owner ^ std::hash<std::string_view>()(thread.host);
}

// Whether the stack has all of its owner's frames. That of a fiber from makecontext counts as cut,
// because it ends at an address that no call has pushed. Nowhere else does libc lack unwind rules.
inline bool IsWholeStack(const Stack& stack) {
  if (stack.frames.empty()) return false;
  if (stack.end == pb::STACK_END_COMPLETE) return true;
  return stack.end == pb::STACK_END_NO_RULE && !stack.frames.back()->is_file_offset &&
         stack.frames.back()->module.ends_with("/libc.so.6");
}

// Nothing counts the calls that a live filter rejects, so only the command line tells of one.
inline bool HasLiveFilter(const pb::Header& header) {
  for (const std::string_view word : header.origin().invocation()) {
    const std::string_view option = word.substr(0, word.find('='));
    if (option == "--") return false;
    if (option == "--if" || option == "--slower-than") return true;
  }
  return false;
}

}  // namespace pmud
