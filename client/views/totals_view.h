// The base of the views that add samples up. Its memory grows with the rows, not with the samples.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "client/views/view.h"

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
    uint32_t pid = 0;
    std::string comm;

    auto operator<=>(const ThreadKey&) const = default;
  };
  struct Row {
    uint32_t probe = 0;
    const StackKey* stack = nullptr;
    const ThreadKey* thread = nullptr;
    uint64_t count = 0;
    CounterValues counters;  // unknown if any sample's was
  };

  // The most frequent first.
  std::vector<Row> SortedRows() const;

 private:
  void Show(const Sample& sample) final;
  void Forget() final;
  StackKey KeyOf(const Stack* stack) const;

  std::set<StackKey> stack_keys_;
  std::set<ThreadKey> thread_keys_;
  ById<const StackKey*> key_of_stack_;
  ById<const ThreadKey*> key_of_thread_;
  boost::unordered_flat_map<std::tuple<uint32_t, const StackKey*, const ThreadKey*>, Row> rows_;
};

}  // namespace pmud
