// What the rules of --fail-if need from one recording. A profile has only histograms, and the noise
// can be judged only from the calls themselves, in their order.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/views/view.h"

namespace pmud {

// Where a call's value comes from: the counter of this name, or the duration if that is empty.
using ValueSource = std::string;

struct RecordedCalls {
  // A key of --by, and its value as JSON.
  using Label = std::pair<std::string, std::string>;

  // The calls of one function that have the same labels.
  struct Row {
    uint32_t probe = 0;
    std::vector<Label> labels;
    uint64_t count = 0;
    uint64_t returned = 0;
    // It is unset unless it was known for every call.
    std::optional<double> sum;
    // There is a list for each source. Of very many calls, it has a random part, still in order.
    std::vector<std::vector<double>> values;
  };

  pb::Header header;
  std::vector<Row> rows;
  bool lacks_hits = true;
  // The kernel added the calls up, so their values are unknown.
  bool has_only_totals = false;
};

// The view fills in `calls`, which must outlive it, and prints nothing. Stacks are not kept apart.
std::unique_ptr<View> MakeCallCollector(ViewOptions options, std::vector<ValueSource> sources,
                                        Output& output, RecordedCalls& calls);

}  // namespace pmud
