// Decides an expression from a sample, for replay's --if and for --trigger. It means what it would
// in the kernel, but can name only what the sample holds.
#pragma once

#include <string_view>
#include <vector>

#include "client/filter/filter_term.h"
#include "common/result.h"

namespace pmud {

class SampleFilter {
 public:
  // Fails unless it makes sense for at least one probe. It matches no sample of the others.
  static Result<SampleFilter> Bind(std::string_view source, const pb::Header& header);

  bool Matches(const Sample& sample) const;

  // Names the probes that it makes no sense for. Empty if there are none.
  const std::string& notice() const { return notice_; }

 private:
  std::string notice_;
  std::vector<FilterTerm> conditions_;
  std::vector<size_t> condition_of_probe_;
};

}  // namespace pmud
