// Adds up samples. Every total that pmud shows is made here: the rows of `stat` and `top`, the
// stacks of a profile, and the metrics of standing probes.
//
// A sample is either one hit, or many that the kernel has added up already, and any of its counters
// or values may be unknown. SampleTotals hides the first difference and keeps track of the second.
// The caller decides which samples belong together:
//
//   SampleTotals& totals = totals_by_comm[sample.thread->comm];
//   totals.Add(header, sample);
//   totals.sum.Add(header, sample, index_of_size_field);  // Only if a value is to be summed.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>

#include "trace/model.h"
#include "trace/totals/histogram.h"

namespace pmud {

// The sum of a captured value. One name can be an integer at one probe and a float at another, so
// the two kinds are summed apart, which also keeps the integers exact.
struct ValueSum {
  __int128_t integer = 0;
  double real = 0;
  // The same floats with more precision. A metric grows for months, and must still register a small
  // value at the end of them.
  long double wide_real = 0;
  bool has_real = false;
  uint64_t unknown_hits = 0;  // These are not in the sum.

  // `field` is the value's index in the sample. It is unset if the sample's probe has no such
  // value.
  void Add(const pb::Header& header, const Sample& sample, std::optional<int> field);
};

// The total of one counter, over the hits at which it could be read.
struct CounterTotal {
  uint64_t total = 0;
  uint64_t known_hits = 0;
  bool has_unknown = false;
};

struct SampleTotals {
  uint64_t count = 0;  // All hits, or all calls however they ended.
  ValueSum sum;

  // In a trace of whole calls, these cover only the calls that returned.
  std::array<CounterTotal, kMaxCounters> counters;
  bool has_counters = false;  // Whether any sample has been added to `counters`.
  Call call{.on_cpu_ns = 0};  // `on_cpu_ns` becomes unset if any call lacks it.
  Histogram durations;

  // The calls that did not return, and the age of the oldest that was still in progress.
  std::map<pb::Ending, uint64_t> not_returned;
  std::optional<uint64_t> max_age_ns;

  // Adds the sample to everything but `sum`.
  void Add(const pb::Header& header, const Sample& sample);

  // Whether the summed value was known at any hit.
  bool has_sum() const { return sum.unknown_hits < count; }
  bool has_finite_sum() const { return has_sum() && std::isfinite(sum.real); }
  // Returns each counter's total, or unknown if it was unknown at any hit.
  CounterValues CompleteCounters() const;
};

// This runs for every sample of a replay, so it is inline.
inline void SampleTotals::Add(const pb::Header& header, const Sample& sample) {
  count += sample.count;
  if (!sample.call.has_returned()) {
    not_returned[sample.call.ending] += sample.count;
    max_age_ns = std::max(max_age_ns, sample.call.age_ns);
    return;
  }

  has_counters = true;
  for (int i = 0; i < header.counters_size(); ++i) {
    if (sample.counters[i]) {
      counters[i].total += *sample.counters[i];
      counters[i].known_hits += sample.count;
    } else {
      counters[i].has_unknown = true;
    }
  }
  if (!header.has_returns()) return;

  call.duration_ns += sample.call.duration_ns;
  call.traps += sample.call.traps;
  call.steps += sample.call.steps;
  call.hooks += sample.call.hooks;
  if (call.on_cpu_ns && sample.call.on_cpu_ns) {
    *call.on_cpu_ns += *sample.call.on_cpu_ns;
  } else {
    call.on_cpu_ns.reset();
  }
  if (sample.aggregate) {
    durations.Add(sample.count, sample.aggregate->min_ns, sample.aggregate->max_ns);
  } else {
    durations.Add(sample.count, sample.call.duration_ns, sample.call.duration_ns);
  }
}

}  // namespace pmud
