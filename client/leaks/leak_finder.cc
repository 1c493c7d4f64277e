#include "client/leaks/leak_finder.h"

#include <algorithm>

namespace pmud {
namespace {

void SortBySize(std::vector<Leak>& leaks) {
  std::ranges::stable_sort(leaks, std::greater(), [](const Leak& leak) {
    return std::pair(leak.blocks.bytes, leak.blocks.count);
  });
}

}  // namespace

void LeakFinder::OnUnknownFree(uint64_t time_ns) {
  ++unknown_frees_;
  unknown_frees_until_ns_ = std::max(unknown_frees_until_ns_, time_ns);
}

void LeakFinder::OnProgress(const pb::Progress& progress) {
  progress_ = progress;
  for (const pb::Progress::ProcessEnd& end : progress.process_ends()) EndProcess(end);
  for (auto& [pid, heap] : heaps_) heap.CompleteUntil(progress.complete_until_ns());
}

void LeakFinder::EndProcess(const pb::Progress::ProcessEnd& end) {
  const auto found = heaps_.find(end.pid());
  if (found == heaps_.end()) return;
  Heap& heap = found->second;
  if (!end.is_exec()) NoteUnseenProgram(heap);
  // The last Progress can tell of an exit that came after the trace had stopped.
  const uint64_t end_ns = std::min(end.time_ns(), progress_.complete_until_ns());
  heap.TakeBlocksUntil(end.time_ns(), [&](const Heap::Block& block) {
    if (end.is_exec()) {
      report_.gone_at_exec.Add({1, block.bytes});
    } else {
      AddRemaining(block, end_ns);
    }
  });
  // A new process may have taken its pid already.
  if (end.is_exec() || heap.address_count() > 0) return;
  heaps_.erase(found);
  last_heap_ = nullptr;
}

void LeakFinder::NoteUnseenProgram(const Heap& heap) {
  if (heap.has_ended_before() && !heap.has_allocated()) report_.has_unseen_program = true;
}

void LeakFinder::AddRemaining(const Heap::Block& block, uint64_t end_ns) {
  const uint64_t age_ns = end_ns - std::min(end_ns, block.time_ns);
  if (age_ns < older_than_ns_) {
    report_.too_young.Add({1, block.bytes});
    return;
  }
  Remains& remains = remains_[*block.stack];
  const uint64_t losses_until_ns = std::max(progress_.losses_until_ns(), unknown_frees_until_ns_);
  if (block.time_ns > losses_until_ns) {
    remains.sure.Add({1, block.bytes});
    remains.oldest_sure_ns = std::max(remains.oldest_sure_ns, age_ns);
    return;
  }
  remains.unsure.Add({1, block.bytes});
  remains.smallest_unsure_bytes = std::min(remains.smallest_unsure_bytes, block.bytes);
  remains.largest_unsure_bytes = std::max(remains.largest_unsure_bytes, block.bytes);
}

// Of the unsure blocks, these remain even if every lost hit freed one of the largest.
Blocks LeakFinder::LeastLeaked(const Remains& remains) const {
  const Blocks& unsure = remains.unsure;
  if (has_gaps() || unsure.count <= lost()) return {};
  const uint64_t count = unsure.count - lost();
  const __uint128_t most_freed = __uint128_t{lost()} * remains.largest_unsure_bytes;
  const uint64_t rest = most_freed < unsure.bytes ? unsure.bytes - most_freed : 0;
  return {count, std::max(rest, count * remains.smallest_unsure_bytes)};
}

LeakReport LeakFinder::Finish(const pb::Summary* summary) {
  // Any block may have been freed in the part that is missing.
  if (summary == nullptr || summary->lost() > progress_.lost() || summary->damaged() > 0) {
    progress_.set_has_gaps(true);
    progress_.set_losses_until_ns(UINT64_MAX);
  }
  for (auto& [pid, heap] : heaps_) {
    NoteUnseenProgram(heap);
    heap.TakeBlocksUntil(UINT64_MAX, [this](const Heap::Block& block) {
      AddRemaining(block, progress_.complete_until_ns());
    });
  }

  for (const auto& [stack, remains] : remains_) {
    const Blocks least = LeastLeaked(remains);
    Leak leak{stack, remains.sure};
    leak.blocks.Add(least);
    if (remains.unsure.count == 0) leak.oldest_ns = remains.oldest_sure_ns;
    if (leak.blocks.count > 0) report_.leaks.push_back(leak);
    report_.leaked.Add(leak.blocks);

    const Blocks possible{remains.unsure.count - least.count, remains.unsure.bytes - least.bytes};
    if (possible.count > 0) report_.possible_leaks.push_back({stack, possible});
    report_.possibly_leaked.Add(possible);
  }
  SortBySize(report_.leaks);
  SortBySize(report_.possible_leaks);
  return std::move(report_);
}

}  // namespace pmud
