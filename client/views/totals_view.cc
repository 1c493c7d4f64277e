#include "client/views/totals_view.h"

#include <algorithm>

namespace pmud {

TotalsView::StackKey TotalsView::KeyOf(const Stack* stack) const {
  StackKey key;
  if (!shows_stacks()) return key;
  const ShownStack shown = Shown(*stack);
  if (options().by.caller && shown.frames.size() > 1) {
    // Unnamed callers stay apart, by where they call from.
    const ShownFrame& caller = shown.frames[1];
    key.caller = FunctionOrModule(caller);
    if (caller.location.function.empty()) key.caller += fmt::format("+{:#x}", caller.frame.address);
  }
  if (options().by.stack || options().format == Format::kFolded) key.stack = RenderStack(shown);
  return key;
}

void TotalsView::Show(const Sample& sample) {
  const StackKey* stack = key_of_stack_.Get(sample.stack == nullptr ? 0 : sample.stack->id, [&] {
    return &*stack_keys_.insert(KeyOf(sample.stack)).first;
  });
  const ThreadKey* thread = key_of_thread_.Get(sample.thread->id, [&] {
    const GroupBy& by = options().by;
    return &*thread_keys_
                 .insert({by.pid ? sample.thread->pid : 0, by.comm ? sample.thread->comm : ""})
                 .first;
  });

  const auto [entry, is_new] = rows_.try_emplace({sample.probe, stack, thread});
  Row& row = entry->second;
  if (is_new) {
    row = {sample.probe, stack, thread, sample.count, sample.counters};
    return;
  }
  row.count += sample.count;
  for (int i = 0; i < header().counters_size(); ++i) {
    const bool is_known = row.counters[i] && sample.counters[i];
    row.counters[i] =
        is_known ? std::optional(*row.counters[i] + *sample.counters[i]) : std::nullopt;
  }
}

void TotalsView::Forget() {
  key_of_stack_.Clear();
  key_of_thread_.Clear();
}

std::vector<TotalsView::Row> TotalsView::SortedRows() const {
  std::vector<Row> rows;
  rows.reserve(rows_.size());
  for (const auto& entry : rows_) rows.push_back(entry.second);
  std::sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return std::tie(b.count, a.probe, *a.thread, *a.stack) <
           std::tie(a.count, b.probe, *b.thread, *b.stack);
  });
  return rows;
}

}  // namespace pmud
