// Totals, as a table. With whole calls, the first rows also get a histogram.
#pragma once

#include "client/views/parts/table.h"
#include "client/views/totals/totals_view.h"

namespace pmud {

class StatTextView : public TotalsView {
 public:
  using TotalsView::TotalsView;

 protected:
  std::vector<Column> Columns(const std::vector<Row*>& rows) const;
  std::string Report(const std::vector<Row*>& rows, const std::vector<Column>& columns) const;
  void End(const pb::Summary* summary) override;

 private:
  std::string RenderStack(const ShownStack& stack) const override;
  std::string RenderThread(const Thread& thread) const override;
  std::string RenderCall(const Sample& sample) override;
  std::string Title(const Row& row) const;
};

}  // namespace pmud
