// The base of the views that add samples up. Its memory grows with the rows, not with the samples.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "client/views/view.h"
#include "trace/totals/histogram.h"

namespace pmud {

class TotalsView : public View {
 public:
  using View::View;

 protected:
  // What was not grouped by is empty or 0.
  struct StackKey {
    std::string caller;
    std::string stack;  // from RenderStack

    auto operator<=>(const StackKey&) const = default;
  };
  struct ThreadKey {
    std::string host;
    uint32_t pid = 0;
    std::string comm;

    auto operator<=>(const ThreadKey&) const = default;
  };
  using ValuesKey = std::vector<std::string>;  // from RenderValue

  struct Sum {
    __int128_t integer = 0;
    double real = 0;
    bool is_real = false;
    uint64_t unknown = 0;  // hits that are not in it

    std::string Text() const;
    // For sorting, in which what is not a number comes last.
    std::pair<double, __int128_t> Rank() const;
  };
  struct Row {
    uint32_t probe = 0;
    const StackKey* stack = nullptr;
    const ThreadKey* thread = nullptr;
    const ValuesKey* values = nullptr;
    std::optional<uint32_t> tail_caller;
    uint64_t count = 0;
    Sum sum;

    // Of calls, these are the totals of those that returned. One that a sample lacks is unknown.
    CounterValues counters;
    bool has_counters = false;
    Call call{.on_cpu_ns = 0};
    Histogram durations;
    std::map<pb::Ending, uint64_t> not_returned;
    // Of those that were in progress.
    std::optional<uint64_t> max_age_ns;

    uint64_t count_at_tick = 0;

    bool has_sum() const { return sum.unknown < count; }
  };

  // The largest first: by --sum, or else by total time, or else by count.
  std::vector<Row*> SortedRows();
  // From RenderCall, the slowest first.
  std::vector<std::string> SlowestCalls() const;

  virtual std::string RenderValue(const pb::Field& field, const Value& value) const;
  virtual std::string RenderCall(const Sample& /*sample*/) { return {}; }
  // Whether calls with different tail callers get rows of their own.
  virtual bool keeps_tail_callers() const { return false; }

  // Makes it if need be.
  Row& RowOf(const Sample& sample);

 private:
  void Begin() final;
  void Show(const Sample& sample) final;
  void Forget() final;
  StackKey KeyOf(const Stack* stack) const;
  const ValuesKey* ValuesOf(const Sample& sample);
  void AddToSum(const Sample& sample, Sum& sum) const;
  void AddCall(const Sample& sample, Row& row);

  // For each probe, the index of each field that is grouped by, and last of the one to sum. -1:
  // none.
  std::vector<std::vector<int>> fields_;
  std::set<StackKey> stack_keys_;
  std::set<ThreadKey> thread_keys_;
  std::set<ValuesKey> values_keys_{ValuesKey()};
  ById<const StackKey*> key_of_stack_;
  ById<const ThreadKey*> key_of_thread_;
  std::deque<Row> rows_;
  boost::unordered_flat_map<
      std::tuple<uint32_t, uint32_t, const StackKey*, const ThreadKey*, const ValuesKey*>, Row*>
      rows_by_key_;
  // Most samples go to the row of the one before.
  std::tuple<uint32_t, std::optional<uint32_t>, const Stack*, const Thread*> last_sample_;
  Row* last_row_ = nullptr;
  std::multimap<uint64_t, std::string> slowest_;
};

}  // namespace pmud
