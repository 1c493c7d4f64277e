#include "client/replay/reading/sample_translator.h"

#include <algorithm>

namespace pmud {
namespace {

// The copies are all dropped once they take about this many machine words.
constexpr size_t kMaxCopiedWords = size_t{1} << 20;
// The rough size of a copy, apart from a stack's frames.
constexpr size_t kWordsPerCopy = 16;

// Traces that are merged usually have the same functions.
void AddShare(const pb::EngineShares::Share& own, pb::EngineShares::Share& all) {
  all.set_functions(std::max(all.functions(), own.functions()));
  all.set_hits(all.hits() + own.hits());
}

}  // namespace

void SampleTranslator::DropCopies() {
  sink_.OnReset();
  for (Copies& copies : copies_) copies = {};
  threads_.clear();
  stacks_.clear();
  copied_words_ = 0;
}

const Thread* SampleTranslator::CopyOf(const Thread& own, size_t part) {
  std::vector<const Thread*>& copies = copies_[part].threads;
  if (own.id >= copies.size()) copies.resize(own.id + 1);
  if (copies[own.id] != nullptr) return copies[own.id];
  Thread& copy = threads_.emplace_back(own);
  copy.id = threads_.size();
  const MergedHeader::Part& terms = merged_.parts[part];
  if (merged_.has_several_hosts && !terms.is_of_cluster) copy.host = terms.host;
  copied_words_ += kWordsPerCopy;
  copies[own.id] = &copy;
  return &copy;
}

const Stack* SampleTranslator::CopyOf(const Stack& own, size_t part) {
  std::vector<const Stack*>& copies = copies_[part].stacks;
  if (own.id >= copies.size()) copies.resize(own.id + 1);
  if (copies[own.id] != nullptr) return copies[own.id];
  Stack& copy = stacks_.emplace_back(own);
  copy.id = stacks_.size();
  copied_words_ += kWordsPerCopy + copy.frames.size();
  copies[own.id] = &copy;
  return &copy;
}

const Why* SampleTranslator::CopyOf(const Why& own, size_t part) {
  const auto replace_by_copy = [&](auto*& piece) {
    if (piece != nullptr) piece = CopyOf(*piece, part);
  };
  why_ = own;
  for (Wait& wait : why_.waits) {
    replace_by_copy(wait.stack);
    replace_by_copy(wait.waker_thread);
    replace_by_copy(wait.waker_stack);
  }
  for (Activity& activity : why_.profile) replace_by_copy(activity.stack);
  return &why_;
}

void SampleTranslator::Deliver(size_t part, const Sample& own) {
  if (copied_words_ > kMaxCopiedWords) DropCopies();
  const MergedHeader::Part& terms = merged_.parts[part];
  Sample sample = own;
  sample.time_ns += terms.shift_ns;
  sample.probe = terms.probes[own.probe];
  if (own.call.tail_caller) sample.call.tail_caller = terms.probes[*own.call.tail_caller];
  if (!merged_.header.has_returns()) sample.call = {};
  sample.counters = {};
  for (size_t i = 0; i < terms.counters.size(); ++i) {
    if (terms.counters[i]) sample.counters[*terms.counters[i]] = own.counters[i];
  }
  sample.thread = CopyOf(*own.thread, part);
  sample.stack = own.stack != nullptr ? CopyOf(*own.stack, part) : &no_stack_;
  sample.why = own.why != nullptr && merged_.header.has_why() ? CopyOf(*own.why, part) : nullptr;
  sink_.OnSample(sample);
}

pb::Summary SampleTranslator::AddUp(const std::vector<pb::Summary>& summaries) const {
  pb::Summary all;
  for (size_t part = 0; part < summaries.size(); ++part) {
    const pb::Summary& own = summaries[part];
    all.set_hits(all.hits() + own.hits());
    all.set_samples(all.samples() + own.samples());
    all.set_lost(all.lost() + own.lost());
    all.set_damaged(all.damaged() + own.damaged());
    all.set_skipped(all.skipped() + own.skipped());
    all.set_untraced_children(all.untraced_children() + own.untraced_children());
    all.set_late_processes(all.late_processes() + own.late_processes());
    all.set_copied_stacks(all.copied_stacks() + own.copied_stacks());
    const uint64_t end_ns = own.end_time_ns() + merged_.parts[part].shift_ns;
    all.set_end_time_ns(std::max(all.end_time_ns(), end_ns));
    AddShare(own.engines().patch(), *all.mutable_engines()->mutable_patch());
    AddShare(own.engines().uprobe(), *all.mutable_engines()->mutable_uprobe());
    if (own.command_status() != 0) all.set_command_status(own.command_status());
    all.mutable_failed_hosts()->MergeFrom(own.failed_hosts());
  }
  if (!std::ranges::all_of(summaries, &pb::Summary::has_engines)) all.clear_engines();
  return all;
}

}  // namespace pmud
