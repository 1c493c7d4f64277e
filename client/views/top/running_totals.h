// The totals of `top`, which run on from its start, and have a column for the present rate. Without
// a screen, this view writes the whole table again at each tick. top_screen.cc builds on it.
#pragma once

#include "client/views/totals/stat_text.h"

namespace pmud {

class RunningTotalsView : public StatTextView {
 public:
  using StatTextView::StatTextView;

  void Tick(const TickReport& tick) override;

 protected:
  // Works out each row's rate since the last tick, and starts the next interval. That includes the
  // rows that --top leaves out, since they may be shown later.
  void MeasureRates(uint64_t now_ns);
  std::vector<Column> ColumnsWithRates(const std::vector<Row*>& rows) const;
  // Returns text such as "1,200 samples in 3.00s".
  std::string ProgressText(const TickReport& tick) const;

 private:
  struct Rate {
    uint64_t count_at_tick = 0;
    uint64_t per_second = 0;
  };

  boost::unordered_flat_map<const Row*, Rate> rates_;
  uint64_t ticked_ns_ = 0;
};

}  // namespace pmud
