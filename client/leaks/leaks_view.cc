#include "client/leaks/leaks_view.h"

#include "client/analysis/own_code.h"
#include "client/leaks/leak_finder.h"
#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/text_parts.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr uint64_t kLargestAddressSpaceBytes = uint64_t{1} << 57;

// Where a probe has the values that client/leaks/allocators.cc asks for.
struct AllocatorFields {
  std::optional<size_t> size;
  std::optional<size_t> freed;
  std::optional<size_t> block;
  std::optional<size_t> retval;
};

// Returns 0 if the call failed, and nothing if that is unknown.
std::optional<uint64_t> NewBlockOf(const Sample& sample, const AllocatorFields& fields) {
  const std::optional<uint64_t> retval = NumberAt(sample, fields.retval);
  if (!fields.block || !retval) return retval;
  return *retval == 0 ? NumberAt(sample, fields.block) : 0;
}

std::string BlocksText(const Blocks& blocks) {
  return fmt::format("{} in {}", FormatSize(blocks.bytes), Counted(blocks.count, "block"));
}

std::string BlocksJson(std::string_view name, const Blocks& blocks) {
  return fmt::format(R"(,"{}":{{"bytes":{},"count":{}}})", name, blocks.bytes, blocks.count);
}

class LeaksView final : public AnalysisView {
 public:
  LeaksView(const ViewOptions& options, Output& output, ProfileWriter write_profile)
      : AnalysisView(options, output, std::move(write_profile)), finder_(options.older_than_ns) {}

  void OnProgress(const pb::Progress& progress) override { finder_.OnProgress(progress); }

 private:
  void Prepare() override {
    for (const pb::Probe& probe : header().probes()) {
      fields_.push_back({IndexOfNumber(probe, "size"), IndexOfNumber(probe, "freed"),
                         IndexOfNumber(probe, "block"), IndexOfNumber(probe, "retval")});
    }
  }

  void Analyse(const Sample& sample, bool is_wanted) override {
    const AllocatorFields& fields = fields_[sample.probe];
    Heap& heap = finder_.HeapOf(sample.thread->pid);
    if (!fields.size) {
      Free(sample, fields, heap);
      return;
    }
    const std::optional<uint64_t> size = NumberAt(sample, fields.size);
    const bool must_fail = size >= kLargestAddressSpaceBytes;
    const std::optional<uint64_t> block = must_fail ? 0 : NewBlockOf(sample, fields);
    // A realloc that fails keeps the old block. With a size of 0, null is no failure.
    const bool has_failed = block == 0U && size != 0U;
    if (fields.freed && !has_failed) Free(sample, fields, heap);
    if (block == 0U) return;
    if (!block || !size) {
      const bool has_returned_unseen = sample.call.ending == pb::ENDING_TAIL_CALL;
      if (sample.call.has_returned() || has_returned_unseen) ++unknown_allocations_;
      return;
    }
    Heap::Block allocated{.time_ns = sample.end_ns(), .bytes = *size};
    if (is_wanted && sample.stack != nullptr) allocated.stack = Keep(*sample.stack);
    heap.Allocate(sample.thread->tid, sample.time_ns, *block, allocated);
    has_allocations_ = true;
  }

  void Free(const Sample& sample, const AllocatorFields& fields, Heap& heap) {
    const std::optional<uint64_t> freed = NumberAt(sample, fields.freed);
    if (!freed) finder_.OnUnknownFree(sample.time_ns);
    if (freed && *freed != 0) heap.Free(*freed, sample.time_ns);
  }

  void Conclude(const pb::Summary* summary) override {
    report_ = finder_.Finish(summary);
    if (report_.gone_at_exec.count > 0) {
      // A block is not counted here if the new program got its address before the exec was known.
      OnNotice(fmt::format("a process ran another program, which freed at least {}.",
                           BlocksText(report_.gone_at_exec)));
    }
    if ((!has_allocations_ || report_.has_unseen_program) && finder_.lost() == 0) {
      OnNotice(fmt::format(
          "no allocation was seen{}. If the target loads or runs its allocator later, name that "
          "file with --library.",
          has_allocations_ ? " in a program that the target ran" : ""));
    }
    if (unknown_allocations_ > 0) {
      OnNotice(fmt::format("the result of {} could not be read, so leaks may be missing.",
                           Counted(unknown_allocations_, "allocation")));
    }
  }

  bool is_exact() const { return finder_.lost() == 0 && !finder_.has_gaps(); }

  std::string Headline() const override {
    const std::string age =
        options().older_than_ns == 0
            ? ""
            : fmt::format(" for {} or more", FormatDuration(options().older_than_ns));
    if (report_.leaks.empty()) {
      if (!is_exact()) return fmt::format("No block is known to have stayed in use{}.", age);
      return age.empty() ? "All that was allocated during the trace was freed."
                         : fmt::format("No block stayed in use{}.", age);
    }
    const Leak& largest = report_.leaks.front();
    const std::string share = report_.leaks.size() == 1 || report_.leaked.bytes == 0
                                  ? "all"
                                  : Percentage(largest.blocks.bytes, report_.leaked.bytes);
    return fmt::format("{}{} not freed{}, {} of it from {}.", is_exact() ? "" : "At least ",
                       BlocksText(report_.leaked), age, share, OwnCodeText(Kept(largest.stack)));
  }

  std::string LossText() const {
    const std::string cause =
        finder_.has_gaps() ? "Parts of the trace are missing"
                           : fmt::format("The trace lost {}", Counted(finder_.lost(), "hit"));
    if (report_.possible_leaks.empty()) return cause + ", so leaks may be missing.";
    return fmt::format("{}, so leaks may be missing, and it is unknown whether {} more were freed.",
                       cause, BlocksText(report_.possibly_leaked));
  }

  void WriteLeaks(const std::vector<Leak>& leaks, std::string_view label) {
    const size_t shown = RowsToShow(leaks.size());
    for (const Leak& leak : std::span(leaks).first(shown)) {
      const ShownStack stack = Kept(leak.stack);
      std::string line =
          fmt::format("{}{} from {}", label, BlocksText(leak.blocks), OwnCodeText(stack));
      if (leak.oldest_ns) line += fmt::format(", up to {} old", FormatDuration(*leak.oldest_ns));
      output().Write('\n' + output().Styled(Style::kStrong, line) + '\n');
      output().Write(StackText(stack, "    ", output()));
    }
    Blocks rest;
    for (const Leak& leak : std::span(leaks).subspan(shown)) rest.Add(leak.blocks);
    if (rest.count == 0) return;
    output().Write(fmt::format("\n{}{} from {}. Raise --top to see them.\n", label,
                               BlocksText(rest), Counted(leaks.size() - shown, "more stack")));
  }

  void WriteText() override {
    output().Write(output().Styled(Style::kStrong, Headline()) + '\n');
    if (!is_exact()) output().Write(output().Styled(Style::kWarning, LossText()) + '\n');
    if (report_.too_young.count > 0)
      output().Write(fmt::format("--older-than left out {}.\n", BlocksText(report_.too_young)));
    WriteLeaks(report_.leaks, "");
    WriteLeaks(report_.possible_leaks, "perhaps freed: ");
  }

  void WriteLeaksAsJson(const std::vector<Leak>& leaks, std::string_view type) {
    for (const Leak& leak : std::span(leaks).first(RowsToShow(leaks.size()))) {
      JsonBuilder json;
      json.BeginObject();
      json.Key("type").Text(type);
      json.Key("bytes").Number(leak.blocks.bytes);
      json.Key("count").Number(leak.blocks.count);
      json.Key("oldest_ns").Number(leak.oldest_ns);
      json.Members(JsonStack(Kept(leak.stack)));
      output().Write(json.EndObject().Line());
    }
  }

  std::string WriteJson() override {
    WriteLeaksAsJson(report_.leaks, "leak");
    WriteLeaksAsJson(report_.possible_leaks, "possible_leak");
    std::string members = BlocksJson("leaked", report_.leaked);
    members += BlocksJson("possibly_leaked", report_.possibly_leaked);
    if (options().older_than_ns > 0) members += BlocksJson("too_young", report_.too_young);
    return members + fmt::format(R"(,"exact":{})", is_exact() && unknown_allocations_ == 0);
  }

  std::vector<Weight> weights() const override { return WeightsOfLeaks(); }

  std::vector<WeighedStack> WeighStacks() override {
    if (!is_exact()) OnNotice(LossText() + " The profile has only what is known.");
    std::vector<WeighedStack> stacks;
    for (const Leak& leak : std::span(report_.leaks).first(RowsToShow(report_.leaks.size())))
      stacks.push_back({.stack = leak.stack, .values = {leak.blocks.count, leak.blocks.bytes}});
    return stacks;
  }

  std::vector<AllocatorFields> fields_;  // By probe.
  LeakFinder finder_;
  bool has_allocations_ = false;
  uint64_t unknown_allocations_ = 0;
  LeakReport report_;
};

}  // namespace

std::vector<Weight> WeightsOfLeaks() {
  return {{.name = "blocks"}, {.name = "bytes", .source = Weight::Source::kSum, .is_bytes = true}};
}

std::unique_ptr<View> MakeLeaksView(const ViewOptions& options, Output& output,
                                    ProfileWriter write_profile) {
  return std::make_unique<LeaksView>(options, output, std::move(write_profile));
}

}  // namespace pmud
