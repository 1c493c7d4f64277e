// Adds up the episodes of a call, and joins those that are alike. Their stacks must be walked.
//
//   EpisodeSum sum;
//   for (const Episode& episode : episodes) sum.Add(episode);
//   WhyToEncode why = std::move(sum).Finish(call_start_ns);
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "daemon/why/thread_timeline.h"
#include "trace/why_to_encode.h"

namespace pmud {

class EpisodeSum {
 public:
  void Add(const Episode& episode);
  WhyToEncode Finish(uint64_t call_start_ns) &&;

 private:
  // Until Finish, a span has its start on the samples' clock.
  struct Waits {
    uint64_t duration_ns = 0;
    uint64_t count = 0;
    std::vector<WaitSpan> spans;
  };

  void AddSample(const ThreadSnapshot& thread);
  void AddWait(const Episode& episode);
  void KeepLongestSpans();

  WhyToEncode why_;
  std::map<WaitCause, Waits> waits_;
  std::map<ActivityPlace, uint64_t> samples_;
  size_t span_count_ = 0;
};

}  // namespace pmud
