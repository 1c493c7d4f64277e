// The base class of the formats that add samples up, such as the table of `stat`.
//
// It sorts each sample into a row, by its function and by the keys of --by, and trace/totals adds
// it to that row. Memory grows with the number of rows, not of samples. A subclass implements End,
// and prints SortedRows() there.
//
// With --interval, each interval has rows of its own. A format that offers that prints SortedRows()
// in WriteRows instead, and its End begins with WriteRemainingRows. In a live trace an interval is
// written at its tick, and so has the calls that ended in it. In a replay it has the calls that
// began in it, as --from and --to would select them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/views/view.h"
#include "client/views/why/why_json.h"
#include "client/views/why/why_subject.h"
#include "client/views/why/why_sum.h"
#include "trace/totals/totals.h"

namespace pmud {

// Writes the sum as an integer, unless a float went into it.
std::string SumText(const ValueSum& sum);

class TotalsView : public View {
 public:
  using View::View;

  void Tick(const TickReport& tick) override;

 protected:
  // The three parts of a row's key. Whatever the samples were not grouped by is empty or 0. Stacks
  // and values are kept as the subclass renders them, so two that look alike share a row.
  struct StackKey {
    std::string caller;
    std::string stack;  // It comes from RenderStack.

    auto operator<=>(const StackKey&) const = default;
  };
  struct ThreadKey {
    // One for each of GroupBy::PlaceNames. It is empty if the thread has no such place.
    std::vector<std::string> places;
    uint32_t pid = 0;
    uint32_t tid = 0;
    std::string comm;

    auto operator<=>(const ThreadKey&) const = default;
  };
  using ValuesKey = std::vector<std::string>;  // They come from RenderValue.

  // Like a row's other times, its main answer is for the calls that returned.
  struct RowWhy {
    WhySum returned;
    WhySum in_progress;
  };

  struct Row {
    uint32_t probe = 0;
    const StackKey* stack = nullptr;
    const ThreadKey* thread = nullptr;
    const ValuesKey* values = nullptr;
    std::optional<uint32_t> tail_caller;

    SampleTotals totals;
    std::unique_ptr<RowWhy> why;  // It is null if no sample of the row had a Why.
  };

  // Puts the largest row first: by --sum, then by total time, and then by count. With --top, it
  // returns only the first few.
  std::vector<Row*> SortedRows();
  const std::deque<Row>& all_rows() const { return table_->rows; }
  // Returns the row's share of what the rows are sorted by, among all of them. It is as of the
  // last SortedRows, and is "-" if there is no such thing, as for sums of both signs.
  std::string ShareOf(const Row& row) const;
  // Returns text such as "12 rows, with 3,400 hits" for all that --top has left out so far, or "".
  std::string LeftOutByTop() const;
  // Returns the calls that --slowest asks for, as RenderCall wrote them, with the slowest first.
  std::vector<std::string> SlowestCalls() const;

  // It is called for each interval in order, or once if there are no intervals.
  virtual void WriteRows() {}
  void WriteRemainingRows(const pb::Summary* summary);
  // The interval of SortedRows(), if there is one.
  const std::optional<TimeRange>& interval() const { return interval_; }

  // By default, a value is rendered as text.
  virtual std::string RenderValue(const pb::Field& field, const Value& value) const;
  virtual std::string RenderCall(const Sample& /*sample*/) { return {}; }
  // It is called for each sample, once that has been added to its row.
  virtual void OnAdded(const Row& /*row*/, const Sample& /*sample*/) {}
  // Whether calls with different tail callers get rows of their own.
  virtual bool keeps_tail_callers() const { return false; }

  WhySubject SubjectOf(const Row& row, const WhySum& sum) const {
    return WhySubjectOf(options(), header(), row.probe, sum.pid());
  }
  // One of the keys of --by, and what a row has for it.
  struct Label {
    std::string key;
    std::string text;
    std::string json;
  };
  // Returns those that are about the row's thread, in the order in which tables have them.
  std::vector<Label> ThreadLabelsOf(const Row& row) const;

  // These return members for a line of JSON, and nothing unless the trace has --why.
  std::string JsonWhy(const Row& row);
  std::string JsonWhy(const Sample& sample);

  // Returns the row that the sample belongs to, and makes it if there is none.
  Row& RowOf(const Sample& sample);

 private:
  // Where the values that the options name are among one probe's fields, if it has them.
  struct FieldIndexes {
    std::vector<std::optional<int>> by;
    std::optional<int> sum;
  };
  // Each distinct part is stored once, so the parts can be compared by their addresses.
  struct RowKey {
    uint32_t probe = 0;
    std::optional<uint32_t> tail_caller;
    const StackKey* stack = nullptr;
    const ThreadKey* thread = nullptr;
    const ValuesKey* values = nullptr;

    bool operator==(const RowKey&) const = default;
  };
  struct RowKeyHash {
    size_t operator()(const RowKey& key) const;
  };
  // All that decides a sample's row, apart from its values.
  struct SampleOrigin {
    uint32_t probe = 0;
    std::optional<uint32_t> tail_caller;
    const Stack* stack = nullptr;
    const Thread* thread = nullptr;

    bool operator==(const SampleOrigin&) const = default;
  };

  // The rows of one interval, or of the whole trace.
  struct Table {
    std::deque<Row> rows;
    boost::unordered_flat_map<RowKey, Row*, RowKeyHash> rows_by_key;
  };

  void Begin() final;
  void Show(const Sample& sample) final;
  void Forget() final;
  StackKey KeyOf(const Stack* stack) const;
  ThreadKey KeyOf(const Thread& thread) const;
  const ValuesKey* ValuesOf(const Sample& sample);
  void KeepIfAmongSlowest(const Sample& sample);
  double SizeOf(const Row& row) const;
  void KeepTopRows(std::vector<Row*>& rows);
  void SayWhatTopLeftOut();
  bool has_intervals() const { return options().interval_ns > 0 && !options().is_top; }
  void TurnToIntervalOf(uint64_t time_ns);
  void WriteInterval(const TimeRange& range, Table& table);

  std::vector<FieldIndexes> fields_;  // There is one for each probe.
  std::set<StackKey> stack_keys_;
  std::set<ThreadKey> thread_keys_;
  std::set<ValuesKey> values_keys_{ValuesKey()};
  ById<const StackKey*> key_of_stack_;
  ById<const ThreadKey*> key_of_thread_;
  // A replay has a table for each interval, under its end. Anything else uses only `main_table_`.
  std::map<uint64_t, Table> replayed_tables_;
  Table main_table_;
  Table* table_ = &main_table_;
  std::optional<TimeRange> interval_;  // That of `table_`.
  uint64_t written_to_ns_ = 0;         // The end of the last interval that was written.
  uint64_t latest_ns_ = 0;             // The latest time of a sample.
  LastingCopies why_copies_;
  WhyJsonWriter why_writer_;
  std::optional<double> size_of_all_rows_;
  uint64_t rows_left_out_ = 0;
  uint64_t hits_left_out_ = 0;
  // Most samples go to the same row as the one before, and so need no lookup.
  SampleOrigin last_origin_;
  Row* last_row_ = nullptr;
  std::multimap<uint64_t, std::string> slowest_;  // The key is the call's duration.
};

}  // namespace pmud
