#include "client/cluster/merging/repacker.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <set>

#include "client/views/by_id.h"
#include "common/bytes.h"
#include "trace/encoder.h"
#include "trace/why_to_encode.h"

namespace pmud {
namespace {

// Gives equal frames one number, whichever node they came from. It keeps copies, since a node's own
// frames go away when that node resets.
class FrameNumbers final : public FrameSource {
 public:
  uint32_t NumberOf(const Frame& frame) {
    Frame copy = frame;
    std::string key;
    const auto keep_text = [&](std::string_view& text) {
      text = *texts_.emplace(text).first;
      AppendBytes(key, text.data());
    };
    keep_text(copy.module);
    keep_text(copy.build_id);
    for (const uint64_t number : {frame.address, frame.offset, uint64_t{frame.is_file_offset},
                                  uint64_t{frame.knows_start}, uint64_t{frame.is_python()}}) {
      AppendBytes(key, number);
    }
    for (Location& location : copy.locations) {
      keep_text(location.function);
      keep_text(location.file);
      AppendBytes(key, location.line);
    }
    const auto [entry, is_new] = numbers_.try_emplace(key, first_number_ + frames_.size());
    if (is_new) frames_.push_back(std::move(copy));
    return entry->second;
  }

  Frame Describe(uint32_t number) const override { return frames_[number - first_number_]; }

  // The encoder may remember the old numbers, so they are not used again.
  void Clear() {
    first_number_ += frames_.size();
    frames_.clear();
    numbers_.clear();
    texts_.clear();
  }

 private:
  uint32_t first_number_ = 0;
  std::deque<Frame> frames_;
  boost::unordered_flat_map<std::string, uint32_t> numbers_;
  std::set<std::string> texts_;
};

class Repacker final : public PacketConsumer, private TraceSink {
 public:
  explicit Repacker(std::unique_ptr<PacketConsumer> recorder) : recorder_(std::move(recorder)) {}

  Result<> Keep(std::string_view packet) override { return recorder_->Keep(packet); }
  TraceSink& sink() override { return *this; }

  Result<> Flush() override {
    if (!encoder_->empty()) SavePacket();
    PMUD_TRY(status_);
    return recorder_->Flush();
  }

 private:
  void OnHeader(const pb::Header& header) override {
    header_ = header;
    encoder_.emplace(header_, frames_);
    recorder_->sink().OnHeader(header);
  }

  void OnSample(const Sample& sample) override {
    std::array<uint64_t, kMaxCounters> counters{};
    for (int i = 0; i < header_.counters_size(); ++i)
      counters[i] = sample.counters[i].value_or(kUnknownCount);
    const Thread& thread = *sample.thread;
    const WhyToEncode* why = sample.why != nullptr ? Numbered(*sample.why) : nullptr;
    const StackToEncode& stack = Numbered(sample.stack);
    const SampleToEncode packed{.time_ns = sample.time_ns,
                                .probe = sample.probe,
                                .pid = thread.pid,
                                .tid = thread.tid,
                                .cpu = sample.cpu,
                                .comm = thread.comm,
                                .address = sample.address,
                                .count = sample.count,
                                .counters = std::span(counters).first(header_.counters_size()),
                                .frames = stack.frames,
                                .stack_end = stack.end,
                                .values = sample.values,
                                .call = sample.call,
                                .aggregate = sample.aggregate,
                                .why = why,
                                .container = &thread.in};
    encoder_->SetHost(thread.host);
    encoder_->Add(packed);
    if (encoder_->full()) SavePacket();
    recorder_->sink().OnSample(sample);
  }

  void OnNotice(std::string_view notice) override {
    encoder_->AddNotice(std::string(notice));
    recorder_->sink().OnNotice(notice);
  }

  void OnSummary(const pb::Summary& summary) override {
    if (!encoder_->empty()) SavePacket();
    pb::Batch batch;
    *batch.mutable_summary() = summary;
    if (status_.ok()) status_ = PacketWriter(packets_).Write(batch, packet_);
    if (status_.ok()) status_ = Keep(packet_);
    if (status_.ok()) recorder_->sink().OnSummary(summary);
  }

  void OnReset() override {
    stacks_.Clear();
    frames_.Clear();
    recorder_->sink().OnReset();
  }

  // The first failure is kept for Flush to report.
  void SavePacket() {
    Result<> saved = encoder_->TakePacket(packet_);
    if (!status_.ok()) return;
    status_ = saved.ok() ? Keep(packet_) : std::move(saved);
    ++packets_;
  }

  // The result is valid until the next call.
  const StackToEncode& Numbered(const Stack* stack) {
    if (stack == nullptr) return unknown_stack_;
    return stacks_.Get(stack->id, [&] {
      StackToEncode numbered{.end = stack->end};
      for (const Frame* frame : stack->frames) numbered.frames.push_back(frames_.NumberOf(*frame));
      return numbered;
    });
  }

  WaitToEncode Numbered(const Wait& wait) {
    WaitCause cause{.kind = wait.kind,
                    .syscall = wait.syscall,
                    .kernel_stack = &wait.kernel_stack,
                    .waker = wait.waker,
                    .stack = Numbered(wait.stack),
                    .waker_stack = Numbered(wait.waker_stack)};
    if (wait.waker_thread != nullptr) {
      cause.waker_pid = wait.waker_thread->pid;
      cause.waker_tid = wait.waker_thread->tid;
      cause.waker_comm = wait.waker_thread->comm;
    }
    return {std::move(cause), wait.duration_ns, wait.count, wait.spans};
  }

  // Returns null for a call that ran all the time and was never sampled.
  const WhyToEncode* Numbered(const Why& why) {
    const bool only_ran = why.is_known() && why.running_ns == why.total_ns() && why.waits.empty() &&
                          why.profile.empty() && why.omitted_samples == 0;
    if (only_ran) return nullptr;
    why_ = {.state = why.state,
            .runnable_ns = why.runnable_ns,
            .blocked_ns = why.blocked_ns,
            .omitted_waits = why.omitted_waits,
            .omitted_samples = why.omitted_samples};
    for (const Wait& wait : why.waits) why_.waits.push_back(Numbered(wait));
    for (const Activity& activity : why.profile)
      why_.profile.push_back({{activity.in_kernel, Numbered(activity.stack)}, activity.samples});
    return &why_;
  }

  std::unique_ptr<PacketConsumer> recorder_;
  pb::Header header_;
  FrameNumbers frames_;
  ById<StackToEncode> stacks_;
  const StackToEncode unknown_stack_;
  WhyToEncode why_;
  std::optional<TraceEncoder> encoder_;
  std::string packet_;
  uint32_t packets_ = 0;
  Result<> status_ = Ok{};
};

}  // namespace

std::unique_ptr<PacketConsumer> MakeRepacker(std::unique_ptr<PacketConsumer> recorder) {
  return std::make_unique<Repacker>(std::move(recorder));
}

}  // namespace pmud
