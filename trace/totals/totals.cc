#include "trace/totals/totals.h"

namespace pmud {

void ValueSum::Add(const pb::Header& header, const Sample& sample, std::optional<int> field) {
  if (sample.aggregate) {
    integer += sample.aggregate->sum;
    return;
  }
  if (!field) {
    unknown_hits += sample.count;
    return;
  }
  const pb::Field& type = header.probes(static_cast<int>(sample.probe)).fields(*field);
  const Value& value = sample.values[*field];
  if (IsBlob(type) || !value.is_known()) {
    unknown_hits += sample.count;
  } else if (type.kind() == pb::Field::KIND_FLOAT) {
    const double number = FloatOf(type, value.number);
    real += number;
    wide_real += number;
    has_real = true;
  } else if (type.kind() == pb::Field::KIND_SIGNED) {
    integer += static_cast<int64_t>(value.number);
  } else {
    integer += value.number;
  }
}

CounterValues SampleTotals::CompleteCounters() const {
  CounterValues values;
  if (!has_counters) return values;
  for (size_t i = 0; i < counters.size(); ++i) {
    if (!counters[i].has_unknown) values[i] = counters[i].total;
  }
  return values;
}

}  // namespace pmud
