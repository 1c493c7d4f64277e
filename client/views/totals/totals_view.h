// The base class of the formats that add samples up, such as the table of `stat`.
//
// It sorts each sample into a row, by its function and by the keys of --by, and trace/totals adds
// it to that row. Memory grows with the number of rows, not of samples. A subclass implements End,
// and prints SortedRows() there.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/views/view.h"
#include "trace/totals/totals.h"

namespace pmud {

// Writes the sum as an integer, unless a float went into it.
std::string SumText(const ValueSum& sum);

class TotalsView : public View {
 public:
  using View::View;

 protected:
  // The three parts of a row's key. Whatever the samples were not grouped by is empty or 0. Stacks
  // and values are kept as the subclass renders them, so two that look alike share a row.
  struct StackKey {
    std::string caller;
    std::string stack;  // It comes from RenderStack.

    auto operator<=>(const StackKey&) const = default;
  };
  struct ThreadKey {
    std::string host;
    uint32_t pid = 0;
    std::string comm;

    auto operator<=>(const ThreadKey&) const = default;
  };
  using ValuesKey = std::vector<std::string>;  // They come from RenderValue.

  struct Row {
    uint32_t probe = 0;
    const StackKey* stack = nullptr;
    const ThreadKey* thread = nullptr;
    const ValuesKey* values = nullptr;
    std::optional<uint32_t> tail_caller;

    SampleTotals totals;
    uint64_t count_at_tick = 0;  // `top` works out its rates from this.
  };

  // Puts the largest row first: by --sum, then by total time, and then by count.
  std::vector<Row*> SortedRows();
  // Returns the calls that --slowest asks for, as RenderCall wrote them, with the slowest first.
  std::vector<std::string> SlowestCalls() const;

  // By default, a value is rendered as text.
  virtual std::string RenderValue(const pb::Field& field, const Value& value) const;
  virtual std::string RenderCall(const Sample& /*sample*/) { return {}; }
  // Whether calls with different tail callers get rows of their own.
  virtual bool keeps_tail_callers() const { return false; }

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

  void Begin() final;
  void Show(const Sample& sample) final;
  void Forget() final;
  StackKey KeyOf(const Stack* stack) const;
  ThreadKey KeyOf(const Thread& thread) const;
  const ValuesKey* ValuesOf(const Sample& sample);
  void KeepIfAmongSlowest(const Sample& sample);

  std::vector<FieldIndexes> fields_;  // There is one for each probe.
  std::set<StackKey> stack_keys_;
  std::set<ThreadKey> thread_keys_;
  std::set<ValuesKey> values_keys_{ValuesKey()};
  ById<const StackKey*> key_of_stack_;
  ById<const ThreadKey*> key_of_thread_;
  std::deque<Row> rows_;
  boost::unordered_flat_map<RowKey, Row*, RowKeyHash> rows_by_key_;
  // Most samples go to the same row as the one before, and so need no lookup.
  SampleOrigin last_origin_;
  Row* last_row_ = nullptr;
  std::multimap<uint64_t, std::string> slowest_;  // The key is the call's duration.
};

}  // namespace pmud
