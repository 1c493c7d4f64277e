#include "client/views/totals/totals_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "client/views/parts/value_text.h"

namespace pmud {

std::string TotalsView::Sum::Text() const {
  return is_real ? fmt::format("{}", real + static_cast<double>(integer))
                 : fmt::format("{}", integer);
}

std::pair<double, __int128_t> TotalsView::Sum::Rank() const {
  return {std::isnan(real) ? -HUGE_VAL : real + static_cast<double>(integer), integer};
}

std::string TotalsView::RenderValue(const pb::Field& field, const Value& value) const {
  return ValueText(field, value);
}

void TotalsView::Begin() {
  std::vector<std::string> names = options().by.values;
  names.push_back(options().sum);
  for (const pb::Probe& probe : header().probes()) {
    std::vector<int>& indexes = fields_.emplace_back(names.size(), -1);
    for (int field = 0; field < probe.fields_size(); ++field) {
      for (size_t i = 0; i < names.size(); ++i) {
        if (names[i] == probe.fields(field).name()) indexes[i] = field;
      }
    }
  }
}

const TotalsView::ValuesKey* TotalsView::ValuesOf(const Sample& sample) {
  if (options().by.values.empty()) return &*values_keys_.begin();
  const pb::Probe& probe = header().probes(static_cast<int>(sample.probe));
  ValuesKey key;
  for (size_t i = 0; i < options().by.values.size(); ++i) {
    const int field = fields_[sample.probe][i];
    key.push_back(field < 0 ? RenderValue({}, {})
                            : RenderValue(probe.fields(field), sample.values[field]));
  }
  return &*values_keys_.insert(std::move(key)).first;
}

void TotalsView::AddToSum(const Sample& sample, Sum& sum) const {
  const int index = fields_[sample.probe].back();
  const pb::Field* field =
      index < 0 ? nullptr : &header().probes(static_cast<int>(sample.probe)).fields(index);
  if (sample.aggregate) {
    sum.integer += sample.aggregate->sum;
  } else if (field == nullptr || IsBlob(*field) || !sample.values[index].is_known()) {
    sum.unknown += sample.count;
  } else if (const uint64_t bits = sample.values[index].number;
             field->kind() == pb::Field::KIND_FLOAT) {
    sum.real += FloatOf(*field, bits);
    sum.is_real = true;
  } else {
    sum.integer += field->kind() == pb::Field::KIND_SIGNED ? __int128_t{static_cast<int64_t>(bits)}
                                                           : __int128_t{bits};
  }
}

void TotalsView::AddCall(const Sample& sample, Row& row) {
  const Call& call = sample.call;
  row.call.duration_ns += call.duration_ns;
  row.call.traps += call.traps;
  row.call.steps += call.steps;
  AddTo(row.call.on_cpu_ns, call.on_cpu_ns);
  if (sample.aggregate)
    return row.durations.Add(sample.count, sample.aggregate->min_ns, sample.aggregate->max_ns);
  row.durations.Add(sample.count, call.duration_ns, call.duration_ns);
  if (options().slowest == 0 ||
      (slowest_.size() == options().slowest && call.duration_ns <= slowest_.begin()->first))
    return;
  slowest_.emplace(call.duration_ns, RenderCall(sample));
  if (slowest_.size() > options().slowest) slowest_.erase(slowest_.begin());
}

std::vector<std::string> TotalsView::SlowestCalls() const {
  std::vector<std::string> calls;
  for (auto call = slowest_.rbegin(); call != slowest_.rend(); ++call)
    calls.push_back(call->second);
  return calls;
}

TotalsView::StackKey TotalsView::KeyOf(const Stack* stack) const {
  StackKey key;
  if (!shows_stacks()) return key;
  const ShownStack shown = Shown(*stack);
  if (options().by.caller && shown.frames.size() > 1) {
    // Unnamed callers stay apart, by where they begin or else by where they call from.
    const ShownFrame& caller = shown.frames[1];
    key.caller = FunctionOrModule(caller);
    if (caller.location.function.empty() && !caller.frame.knows_start)
      key.caller += fmt::format("+{:#x}", caller.frame.address);
  }
  if (options().keeps_stacks_apart()) key.stack = RenderStack(shown);
  return key;
}

TotalsView::Row& TotalsView::RowOf(const Sample& sample) {
  const StackKey* stack = key_of_stack_.Get(sample.stack == nullptr ? 0 : sample.stack->id, [&] {
    return &*stack_keys_.insert(KeyOf(sample.stack)).first;
  });
  const ThreadKey* thread = key_of_thread_.Get(sample.thread->id, [&] {
    const GroupBy& by = options().by;
    const Thread& own = *sample.thread;
    const std::string host = own.host.empty() ? header().origin().host() : std::string(own.host);
    return &*thread_keys_
                 .insert({by.host ? host : "", by.pid ? own.pid : 0, by.comm ? own.comm : ""})
                 .first;
  });

  const uint32_t probe = FirstCopyOf(sample.probe);
  const ValuesKey* values = ValuesOf(sample);
  std::optional<uint32_t> tail_caller;
  if (sample.call.tail_caller && keeps_tail_callers())
    tail_caller = FirstCopyOf(*sample.call.tail_caller);
  Row*& found = rows_by_key_[{probe, tail_caller.value_or(UINT32_MAX), stack, thread, values}];
  if (found == nullptr) found = &rows_.emplace_back(Row{probe, stack, thread, values, tail_caller});
  return *found;
}

void TotalsView::Show(const Sample& sample) {
  const std::tuple identity{sample.probe, sample.call.tail_caller, sample.stack, sample.thread};
  if (last_row_ == nullptr || identity != last_sample_ || !options().by.values.empty()) {
    last_row_ = &RowOf(sample);
    last_sample_ = identity;
  }
  Row& row = *last_row_;
  row.count += sample.count;
  if (!options().sum.empty()) AddToSum(sample, row.sum);
  if (!sample.call.has_returned()) {
    row.not_returned[sample.call.ending] += sample.count;
    row.max_age_ns = std::max(row.max_age_ns, sample.call.age_ns);
    return;
  }
  const bool is_first = !std::exchange(row.has_counters, true);
  for (int i = 0; i < header().counters_size(); ++i) {
    if (is_first) row.counters[i] = 0;
    AddTo(row.counters[i], sample.counters[i]);
  }
  if (header().has_returns()) AddCall(sample, row);
}

void TotalsView::Forget() {
  key_of_stack_.Clear();
  key_of_thread_.Clear();
  last_row_ = nullptr;
}

std::vector<TotalsView::Row*> TotalsView::SortedRows() {
  std::vector<Row*> rows;
  rows.reserve(rows_.size());
  for (Row& row : rows_) rows.push_back(&row);
  std::sort(rows.begin(), rows.end(), [](const Row* a, const Row* b) {
    if (a->sum.Rank() != b->sum.Rank()) return a->sum.Rank() > b->sum.Rank();
    return std::tie(b->call.duration_ns, b->count, a->probe, *a->thread, *a->stack, *a->values) <
           std::tie(a->call.duration_ns, a->count, b->probe, *b->thread, *b->stack, *b->values);
  });
  return rows;
}

}  // namespace pmud
