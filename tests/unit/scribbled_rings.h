// Reads a thread's shared memory as the daemon does, after some bytes have said what to write
// there. The fuzzer of the ring reader and its seeded test share this.
#pragma once

#include <cstdlib>
#include <cstring>
#include <string_view>

#include "common/os/memory_map.h"
#include "daemon/engine/patch/agent/collector.h"
#include "daemon/engine/patch/session/record_reader.h"

namespace pmud::test {

// It aborts if anything reaches the session that the session relies on not getting.
class ScribbledRings final : private EventSink, private Gate {
 public:
  static constexpr uint32_t kProbes = 3;
  static constexpr uint32_t kFrames = 8;

  // Each bit of `choice` turns one feature of the trace on.
  explicit ScribbledRings(uint8_t choice)
      : plan_(PlanFor(choice)),
        layout_(plan_, uint64_t{1} << 32),
        memory_(*MapDescriptor<char>(-1, layout_.thread_bytes, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS)),
        collector_(layout_, rules_, /*queue_bytes=*/8192),
        reader_(plan_, layout_, collector_.queue(), this, TscClock()) {
    thread_.memory = reinterpret_cast<pmud_thread*>(memory_.get());
    thread_.memory->has_hits = 1;
    const Fd file(memfd_create("code", MFD_CLOEXEC));
    rules_.Upload(
        {.key = pmud_rule_key(*rules_.FileVersion(file.get()), 0, 0), .frame = kFrames - 1});
  }

  // Each step is a byte that says what to do, a byte of length, and that many words.
  void Run(std::string_view steps) {
    while (steps.size() >= 2) {
      const auto action = static_cast<uint8_t>(steps[0]);
      const std::string_view data =
          steps.substr(2, static_cast<uint8_t>(steps[1]) * sizeof(uint64_t));
      steps.remove_prefix(2 + data.size());
      Scribble(action % 8, data);
      if ((action & 8) != 0)
        collector_.Collect(thread_, Collector::Name::kKeep, Collector::WhenFull::kLeave);
      if ((action & 16) != 0) Drain();
    }
    collector_.Collect(thread_, Collector::Name::kKeep, Collector::WhenFull::kDrop);
    Drain();
    Require(hits_ == collector_.sums().queued_hits);
    collector_.AddCounts(thread_, collector_.sums());
    for (const Group& group : collector_.sums().ToTotals().groups)
      Require(group.key.probe < kProbes && group.key.tail_caller.value_or(0) < kProbes);
  }

  const AgentLayout& layout() const { return layout_; }
  uint64_t hits() const { return hits_; }

 private:
  static Instrumentation PlanFor(uint8_t choice) {
    const auto has = [choice](int bit) { return (choice >> bit & 1) != 0; };
    Instrumentation plan{.sites = std::vector<ProbeSite>(kProbes)};
    plan.settings = {.max_stack = has(0) ? 16U : 0U, .returns = has(1), .buffer_bytes = 4096};
    if (has(2)) plan.counters.resize(2);
    if (has(3)) plan.ops.resize(1);
    if (has(3)) plan.settings.kept_registers = 2;
    if (has(4)) plan.settings.output = PMUD_OUTPUT_GROUPS;
    plan.settings.by_comm = has(4) && has(5);
    return plan;
  }

  static void Require(bool condition) {
    if (!condition) std::abort();
  }

  void Scribble(int where, std::string_view data) {
    const pmud_agent_settings& settings = layout_.settings;
    if (where < 4) return Append(PMUD_RING_USUAL, data);
    if (where == 4) return Append(PMUD_RING_SPARE, data);
    uint64_t offset = 0;
    if (where == 6) offset = settings.tables_offset;
    if (where == 7) offset = settings.tables_offset + sizeof(pmud_group_table);
    if (offset + data.size() <= layout_.thread_bytes)
      data.copy(memory_.get() + offset, data.size());
  }

  void Append(int number, std::string_view data) {
    const pmud_ring_layout& ring = layout_.settings.rings[number];
    __u64& head = thread_.memory->rings[number].head;
    for (const char byte : data) memory_.get()[ring.offset + head++ % ring.capacity] = byte;
  }

  void Drain() {
    while (!reader_.Drain(*this)) continue;
  }

  Next OnHit(const Hit& hit) override {
    ++hits_;
    Require(hit.header.probe < kProbes && hit.counts.size() == plan_.counters.size());
    if (hit.call_end != nullptr)
      Require(hit.call_end->how <= PMUD_ENDED_PENDING &&
              hit.call_end->tail_caller.value_or(0) < kProbes);
    return hits_ % 3 == 0 ? Next::kPause : Next::kKeepReading;
  }

  Next OnStackDefinition(const HitHeader& /*header*/, const HitStack& stack) override {
    Require(stack.frames.size() <= plan_.settings.max_stack && stack.end <= PMUD_STACK_NO_RULE);
    for (const uint32_t frame : stack.frames) Require(frame < kFrames);
    return Next::kKeepReading;
  }

  // This gate has copied no stack.
  int code_file() const override { return -1; }
  Result<std::unique_ptr<AnswerMap>> NewAnswerMap(size_t /*threads*/) override { return Error{}; }
  void StartCounting() override {}
  bool DrainCopiedStacks(EventSink& /*sink*/) override { return true; }

  const Instrumentation plan_;
  const AgentLayout layout_;
  const MemoryMap<char> memory_;
  SessionRules rules_;
  Collector collector_;
  RecordReader reader_;
  AgentThread thread_;
  uint64_t hits_ = 0;
};

}  // namespace pmud::test
