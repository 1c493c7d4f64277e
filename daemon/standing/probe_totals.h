// Turns a standing probe's samples into Prometheus metrics.
//
// Samples are added up in one series for each function and each combination of the config's `by`
// values. Those values come from the traced programs, so the number of series has a limit, and all
// that does not fit goes to one series named "(other)". The totals carry on when the probe is
// attached again, as it is after its file has been replaced.
#pragma once

#include <map>
#include <string>

#include "daemon/config/config.h"
#include "daemon/standing/exposition.h"
#include "trace/model.h"
#include "trace/totals/totals.h"

namespace pmud {

// A captured string is cut to this length to make a label.
inline constexpr uint64_t kMaxLabelBytes = 128;

class ProbeTotals {
 public:
  // `config` must outlive this object. Every series has the `shared_labels`.
  ProbeTotals(const ProbeConfig& config, std::string shared_labels)
      : config_(config), shared_labels_(std::move(shared_labels)) {}

  // Must be called with each new header. It starts the series that are known in advance at 0,
  // because Prometheus's rate() misses the calls with which a series first appears.
  void Declare(const pb::Header& header);
  void Add(const pb::Header& header, const Sample& sample);

  void Write(Exposition& out) const;

 private:
  SampleTotals& SeriesOf(const std::string& labels);
  std::string LabelsOf(const pb::Probe& probe, const Sample& sample) const;
  void WriteCounters(const std::string& labels, const SampleTotals& totals, Exposition& out) const;

  const ProbeConfig& config_;
  const std::string shared_labels_;
  std::map<std::string, SampleTotals> series_;  // The key is the series' labels.
  // The index of each event's counter. Every attachment asks for the same events in the same order.
  std::map<std::string, int> counter_of_event_;
};

}  // namespace pmud
