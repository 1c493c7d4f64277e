// What a standing probe has counted, over all of its attachments, in a bounded number of series.
#pragma once

#include <array>
#include <map>
#include <string>

#include "daemon/config/config.h"
#include "daemon/standing/exposition.h"
#include "trace/model.h"

namespace pmud {

// A string is cut to this for a label.
inline constexpr uint64_t kMaxLabelBytes = 128;

class ProbeTotals {
 public:
  // The config must outlive it.
  explicit ProbeTotals(const ProbeConfig& config) : config_(config) {}

  // A series that begins at 0 shows its first calls in a rate.
  void Declare(const pb::Header& header);
  void Add(const pb::Header& header, const Sample& sample);

  void Write(Exposition& out) const;

 private:
  // Bucket i ends at 2^(kFirstBucketBits + i) ns. The kernel's own never straddle those.
  static constexpr int kFirstBucketBits = 10;
  static constexpr size_t kBuckets = 26;

  struct Counter {
    uint64_t total = 0;
    uint64_t calls = 0;
  };
  struct Series {
    uint64_t calls = 0;
    std::array<uint64_t, kBuckets + 1> returns{};
    uint64_t duration_ns = 0;
    long double sum = 0;
    std::map<std::string, Counter> counters;
  };

  Series& SeriesOf(const std::string& labels);
  std::string LabelsOf(const pb::Probe& probe, const Sample& sample) const;
  static void WriteDurations(const std::string& labels, const Series& series, Exposition& out);

  const ProbeConfig& config_;
  std::map<std::string, Series> series_;  // by their labels
};

}  // namespace pmud
