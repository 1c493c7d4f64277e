#include "client/views/totals/totals_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <cmath>
#include <tuple>

#include "client/views/parts/json_parts.h"
#include "client/views/parts/value_text.h"
#include "common/text.h"

namespace pmud {
namespace {

// If a name occurs twice, the later field counts.
std::optional<int> IndexOfField(const pb::Probe& probe, const std::string& name) {
  for (int i = probe.fields_size() - 1; i >= 0; --i) {
    if (probe.fields(i).name() == name) return i;
  }
  return std::nullopt;
}

// Returns the address of the set's own copy of `key`, which never moves.
template <typename Key>
const Key* Intern(std::set<Key>& keys, Key key) {
  return &*keys.insert(std::move(key)).first;
}

double AsDouble(const ValueSum& sum) { return sum.real + static_cast<double>(sum.integer); }

// A sum in a form that can be sorted.
struct SumRank {
  double approximate = 0;  // NaN counts as the smallest.
  __int128_t integer = 0;  // This tells apart integers that round to the same double.

  auto operator<=>(const SumRank&) const = default;
};

SumRank RankOf(const ValueSum& sum) {
  if (std::isnan(sum.real)) return {-HUGE_VAL, sum.integer};
  return {AsDouble(sum), sum.integer};
}

}  // namespace

std::string SumText(const ValueSum& sum) {
  if (!sum.has_real) return fmt::format("{}", sum.integer);
  return fmt::format("{}", AsDouble(sum));
}

size_t TotalsView::RowKeyHash::operator()(const RowKey& key) const {
  return boost::hash_value(std::tuple(key.probe, key.tail_caller.value_or(UINT32_MAX), key.stack,
                                      key.thread, key.values));
}

std::string TotalsView::RenderValue(const pb::Field& field, const Value& value) const {
  return ValueText(field, value);
}

void TotalsView::Begin() {
  written_to_ns_ =
      std::max(options().replayed.value_or(TimeRange()).from_ns, FirstTimeNs(header()));
  for (const pb::Probe& probe : header().probes()) {
    FieldIndexes& indexes = fields_.emplace_back();
    for (const std::string& name : options().by.values)
      indexes.by.push_back(IndexOfField(probe, name));
    indexes.sum = IndexOfField(probe, options().sum);
  }
}

const TotalsView::ValuesKey* TotalsView::ValuesOf(const Sample& sample) {
  if (options().by.values.empty()) return &*values_keys_.begin();
  const pb::Probe& probe = header().probes(static_cast<int>(sample.probe));
  ValuesKey key;
  for (const std::optional<int> field : fields_[sample.probe].by) {
    if (field) {
      key.push_back(RenderValue(probe.fields(*field), sample.values[*field]));
    } else {
      key.push_back(RenderValue(pb::Field(), Value{.state = pb::VALUE_MISSING}));
    }
  }
  return Intern(values_keys_, std::move(key));
}

void TotalsView::KeepIfAmongSlowest(const Sample& sample) {
  // An aggregate stands for many calls, so it is none of the slowest.
  const Call& call = sample.call;
  if (!header().has_returns() || !call.has_returned() || sample.aggregate) return;
  const bool is_full = slowest_.size() == options().slowest;
  if (is_full && call.duration_ns <= slowest_.begin()->first) return;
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
    // Callers without a name must not share a row. FunctionOrModule tells them apart by where they
    // begin, if that is known. Otherwise the address of the call has to do.
    const ShownFrame& caller = shown.frames[1];
    key.caller = FunctionOrModule(caller);
    if (caller.location.function.empty() && !caller.frame.knows_start && !caller.frame.is_python())
      key.caller += fmt::format("+{:#x}", caller.frame.address);
  }
  if (options().keeps_stacks_apart()) key.stack = RenderStack(shown);
  return key;
}

TotalsView::ThreadKey TotalsView::KeyOf(const Thread& thread) const {
  const GroupBy& by = options().by;
  ThreadKey key;
  if (by.host)
    key.places.emplace_back(thread.host.empty() ? header().origin().host() : thread.host);
  if (by.pod_namespace) key.places.push_back(thread.in.pod_namespace);
  if (by.pod) key.places.push_back(thread.in.pod);
  if (by.container) key.places.push_back(thread.in.container);
  if (by.pid) key.pid = thread.pid;
  if (by.tid) key.tid = thread.tid;
  if (by.comm) key.comm = thread.comm;
  return key;
}

std::vector<TotalsView::Label> TotalsView::ThreadLabelsOf(const Row& row) const {
  const GroupBy& by = options().by;
  const ThreadKey& thread = *row.thread;
  std::vector<Label> labels;
  const auto add_text = [&](const std::string& key, const std::string& text) {
    labels.push_back(text.empty() ? Label{key, "-", "null"} : Label{key, text, JsonString(text)});
  };
  const auto add_number = [&](const char* key, uint32_t number) {
    labels.push_back({key, std::to_string(number), std::to_string(number)});
  };
  const std::vector<std::string> place_names = by.PlaceNames();
  for (size_t i = 0; i < place_names.size(); ++i) add_text(place_names[i], thread.places[i]);
  if (by.pid) add_number("pid", thread.pid);
  if (by.tid) add_number("tid", thread.tid);
  if (by.comm) add_text("comm", thread.comm);
  return labels;
}

TotalsView::Row& TotalsView::RowOf(const Sample& sample) {
  RowKey key{.probe = FirstCopyOf(sample.probe)};
  const uint32_t stack_id = sample.stack == nullptr ? 0 : sample.stack->id;
  key.stack = key_of_stack_.Get(stack_id, [&] { return Intern(stack_keys_, KeyOf(sample.stack)); });
  key.thread = key_of_thread_.Get(sample.thread->id,
                                  [&] { return Intern(thread_keys_, KeyOf(*sample.thread)); });
  key.values = ValuesOf(sample);
  if (sample.call.tail_caller && keeps_tail_callers())
    key.tail_caller = FirstCopyOf(*sample.call.tail_caller);

  Row*& row = table_->rows_by_key[key];
  if (row == nullptr) {
    row = &table_->rows.emplace_back(
        Row{key.probe, key.stack, key.thread, key.values, key.tail_caller});
  }
  return *row;
}

void TotalsView::Show(const Sample& sample) {
  if (has_intervals()) TurnToIntervalOf(sample.time_ns);
  const SampleOrigin origin{sample.probe, sample.call.tail_caller, sample.stack, sample.thread};
  const bool has_last_row =
      last_row_ != nullptr && origin == last_origin_ && options().by.values.empty();
  if (!has_last_row) {
    last_row_ = &RowOf(sample);
    last_origin_ = origin;
  }
  SampleTotals& totals = last_row_->totals;
  totals.Add(header(), sample);
  if (!options().sum.empty()) totals.sum.Add(header(), sample, fields_[sample.probe].sum);
  if (sample.why != nullptr) {
    if (!last_row_->why) last_row_->why = std::make_unique<RowWhy>();
    RowWhy& why = *last_row_->why;
    (sample.call.has_returned() ? why.returned : why.in_progress).Add(sample, why_copies_);
  }
  if (options().slowest > 0) KeepIfAmongSlowest(sample);
  OnAdded(*last_row_, sample);
}

std::string TotalsView::JsonWhy(const Row& row) {
  std::string members;
  const auto append = [&](std::string_view key, const WhySum& sum) {
    const Why total = sum.Total();
    why_writer_.Append(key, &total, SubjectOf(row, sum), members);
  };
  if (row.why && !row.why->returned.empty()) {
    append("why", row.why->returned);
  } else if (header().has_why()) {
    why_writer_.Append("why", nullptr, WhySubjectOf(options(), header(), row.probe, 0), members);
  }
  if (row.why && !row.why->in_progress.empty()) append("why_in_progress", row.why->in_progress);
  return members;
}

std::string TotalsView::JsonWhy(const Sample& sample) {
  std::string members;
  if (header().has_why())
    why_writer_.Append("why", sample.why, WhySubjectOf(options(), header(), sample), members);
  return members;
}

void TotalsView::Forget() {
  key_of_stack_.Clear();
  key_of_thread_.Clear();
  why_copies_.ForgetIds();
  why_writer_.Forget();
  last_row_ = nullptr;
}

std::vector<TotalsView::Row*> TotalsView::SortedRows() {
  std::vector<Row*> rows;
  rows.reserve(table_->rows.size());
  for (Row& row : table_->rows) rows.push_back(&row);
  std::sort(rows.begin(), rows.end(), [](const Row* a, const Row* b) {
    const SumRank a_sum = RankOf(a->totals.sum);
    const SumRank b_sum = RankOf(b->totals.sum);
    if (a_sum != b_sum) return a_sum > b_sum;
    if (a->totals.call.duration_ns != b->totals.call.duration_ns)
      return a->totals.call.duration_ns > b->totals.call.duration_ns;
    if (a->totals.count != b->totals.count) return a->totals.count > b->totals.count;
    // Rows of equal size go by their keys, so that the output does not depend on the samples'
    // order.
    return std::tie(a->probe, *a->thread, *a->stack, *a->values) <
           std::tie(b->probe, *b->thread, *b->stack, *b->values);
  });
  size_of_all_rows_ = 0;
  for (const Row* row : rows) {
    const double size = SizeOf(*row);
    if (size < 0 || !std::isfinite(size)) size_of_all_rows_.reset();
    if (size_of_all_rows_) *size_of_all_rows_ += size;
  }
  if (options().top_rows > 0) KeepTopRows(rows);
  return rows;
}

double TotalsView::SizeOf(const Row& row) const {
  const SampleTotals& totals = row.totals;
  if (!options().sum.empty()) return AsDouble(totals.sum);
  return static_cast<double>(header().has_returns() ? totals.call.duration_ns : totals.count);
}

std::string TotalsView::ShareOf(const Row& row) const {
  const bool lacks_time = header().has_returns() && row.totals.durations.count() == 0;
  const bool is_known = options().sum.empty() ? !lacks_time : row.totals.has_sum();
  if (!is_known || size_of_all_rows_.value_or(0) == 0) return "-";
  return fmt::format("{:.1f}%", 100 * SizeOf(row) / *size_of_all_rows_);
}

void TotalsView::KeepTopRows(std::vector<Row*>& rows) {
  // Each interval is sorted once, but the same totals may be sorted again and again.
  if (!has_intervals()) rows_left_out_ = hits_left_out_ = 0;
  for (; rows.size() > options().top_rows; rows.pop_back()) {
    ++rows_left_out_;
    hits_left_out_ += rows.back()->totals.count;
  }
}

std::string TotalsView::LeftOutByTop() const {
  if (rows_left_out_ == 0) return {};
  return fmt::format("{}, with {}", Counted(rows_left_out_, "row"), Counted(hits_left_out_, "hit"));
}

void TotalsView::SayWhatTopLeftOut() {
  if (rows_left_out_ > 0) OnNotice(fmt::format("--top left out {}.", LeftOutByTop()));
}

}  // namespace pmud
