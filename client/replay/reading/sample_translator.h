// Passes the samples of several traces to one sink, in the terms of their merged header. Each trace
// has its own ids for threads and stacks, so those are copied under new ids.
//
//   SampleTranslator translator(merged, view);
//   translator.Deliver(part, sample);
#pragma once

#include <deque>
#include <vector>

#include "client/replay/reading/merged_header.h"
#include "trace/why.h"

namespace pmud {

class SampleTranslator {
 public:
  // `merged` and `sink` must outlive this. Throughout, `part` is an index into `merged.parts`.
  SampleTranslator(const MergedHeader& merged, TraceSink& sink)
      : merged_(merged), sink_(sink), copies_(merged.parts.size()) {}

  void Deliver(size_t part, const Sample& own);
  // Call this when the trace has reset its ids.
  void ForgetIds(size_t part) { copies_[part] = {}; }

  // There is one summary for each part.
  pb::Summary AddUp(const std::vector<pb::Summary>& summaries) const;

 private:
  // The copies of one trace, by its own ids. Null stands for one that has not been copied yet.
  struct Copies {
    std::vector<const Thread*> threads;
    std::vector<const Stack*> stacks;
  };

  void DropCopies();
  const Thread* CopyOf(const Thread& own, size_t part);
  const Stack* CopyOf(const Stack& own, size_t part);
  const Why* CopyOf(const Why& own, size_t part);

  const MergedHeader& merged_;
  TraceSink& sink_;
  std::vector<Copies> copies_;
  std::deque<Thread> threads_;
  std::deque<Stack> stacks_;
  Why why_;
  // It stands in for the stacks of a trace that has none.
  const Stack no_stack_{.end = pb::STACK_END_MAX_STACK};
  size_t copied_words_ = 0;
};

}  // namespace pmud
