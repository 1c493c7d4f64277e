// Decides an expression from a sample, for a replay's --if and for --trigger.
//
// The expression goes through the same compiler as a live filter, so it means what it would in the
// kernel. But it can name only what the sample holds.
//
//   PMUD_ASSIGN(const SampleFilter filter, SampleFilter::Bind("size > 4K", header));
//   if (filter.Matches(sample)) view.OnSample(sample);
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/filter/recorded_parts.h"
#include "common/result.h"
#include "expr/ops/op_runner.h"
#include "trace/model.h"

namespace pmud {

class SampleFilter {
 public:
  // Fails unless the expression has a meaning for at least one probe. It matches no sample of the
  // other probes.
  static Result<SampleFilter> Bind(std::string_view source, const pb::Header& header);

  // Only one thread at a time may call this.
  bool Matches(const Sample& sample) const;

  // Names the probes for which the expression has no meaning. It is empty if there are none.
  const std::string& notice() const { return notice_; }

 private:
  struct ProbeFilter {
    std::string function;
    // An index into runners_. It is unset if the expression has no meaning for the probe.
    std::optional<size_t> runner;
  };

  std::string notice_;
  std::string host_;
  std::vector<ProbeFilter> probes_;
  // Probes with the same fields share a runner. A run changes only its scratch registers.
  mutable std::vector<OpRunner> runners_;
  // For each runner, the parts of contents that it reads.
  std::vector<std::vector<PartPath>> paths_;
};

}  // namespace pmud
