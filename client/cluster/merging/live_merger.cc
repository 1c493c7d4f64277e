#include "client/cluster/merging/live_merger.h"

#include <algorithm>

#include "common/clock.h"

namespace pmud {
namespace {

constexpr uint64_t kNever = UINT64_MAX;
// A daemon sends at least every 50 ms if it has hits. The rest is for the way through the cluster.
constexpr uint64_t kSampleWaitNs = 250 * kNsPerMs;
// A tick waits so long, and half an interval more, since the nodes began at different moments.
constexpr uint64_t kTickWaitNs = kNsPerSecond;
// After so many, Advance returns, so that signals and keys are attended to.
constexpr size_t kMaxSamplesAtOnce = size_t{1} << 16;

}  // namespace

LiveMerger::LiveMerger(const MergedHeader& merged, const std::vector<NodeStream*>& streams,
                       const MergeOptions& options, PacketConsumer& consumer)
    : merged_(merged),
      options_(options),
      consumer_(consumer),
      translator_(merged, consumer.sink()),
      idle_inputs_(streams.size()),
      last_tick_ns_(merged.header.start_time_ns()) {
  for (size_t i = 0; i < streams.size(); ++i) inputs_.push_back({*streams[i], merged.parts[i]});
}

uint64_t LiveMerger::Advance(uint64_t now_ns) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].state == State::kIdle) Step(i, now_ns);
    UpdateOverdue(inputs_[i], now_ns);
  }
  for (size_t count = 0; count < kMaxSamplesAtOnce; ++count) {
    if (!queue_.empty()) {
      if (idle_inputs_ > 0 && overdue_inputs_ == 0) return WhenSampleIsDue();
      DeliverEarliest(now_ns);
    } else {
      const uint64_t due_ns = WhenTickIsDue();
      if (due_ns > now_ns) return due_ns;
      Tick(now_ns);
    }
  }
  return now_ns;
}

void LiveMerger::Step(size_t index, uint64_t now_ns) {
  Input& input = inputs_[index];
  NodeStream& stream = input.stream;
  do {
    stream.Step();
  } while (stream.tick() && !IsAtNewTick(input));
  for (const std::string& notice : stream.TakeNotices()) AddNotice(input.part.host, notice);
  if (stream.TakeReset()) translator_.ForgetIds(index);

  if (stream.sample() != nullptr) {
    SetState(input, State::kHasSample);
    queue_.push({stream.sample()->end_ns() + input.part.shift_ns, index});
  } else if (stream.tick()) {
    SetState(input, State::kAtTick);
  } else if (stream.has_ended()) {
    SetState(input, State::kEnded);
    NoteEnd(input);
  } else {
    SetState(input, State::kIdle);
  }
  UpdateOverdue(input, now_ns);
}

void LiveMerger::SetState(Input& input, State state) {
  if (input.state == State::kIdle) --idle_inputs_;
  input.state = state;
  if (input.state == State::kIdle) ++idle_inputs_;
}

void LiveMerger::UpdateOverdue(Input& input, uint64_t now_ns) {
  const bool may_wait = options_.keeps_order && !input.stream.is_full() &&
                        now_ns < input.stream.arrived_ns() + kSampleWaitNs;
  if (input.is_overdue) --overdue_inputs_;
  input.is_overdue = input.state == State::kHasSample && !may_wait;
  if (input.is_overdue) ++overdue_inputs_;
}

void LiveMerger::DeliverEarliest(uint64_t now_ns) {
  const size_t index = queue_.top().input;
  queue_.pop();
  const Sample& sample = *inputs_[index].stream.sample();
  if (has_enough_samples()) {
    past_limit_ += sample.count;
  } else {
    delivered_ += sample.count;
    translator_.Deliver(index, sample);
  }
  Step(index, now_ns);
}

uint64_t LiveMerger::WhenSampleIsDue() const {
  uint64_t due_ns = kNever;
  for (const Input& input : inputs_) {
    if (input.state == State::kHasSample)
      due_ns = std::min(due_ns, input.stream.arrived_ns() + kSampleWaitNs);
  }
  return due_ns;
}

// A node ticks at whole intervals from its own start. Each of its ticks joins the nearest tick of
// the node that began first.
bool LiveMerger::IsAtNewTick(Input& input) {
  const uint64_t interval_ns = options_.interval_ns;
  if (interval_ns == 0) return false;
  const uint64_t own_start_ns = input.stream.header()->start_time_ns();
  const uint64_t delay_ns = DurationUntil(merged_.header, own_start_ns + input.part.shift_ns);
  const uint64_t age_ns = DurationUntil(*input.stream.header(), input.stream.tick()->time_ns());
  input.tick_number = (delay_ns + interval_ns / 2) / interval_ns + age_ns / interval_ns;
  if (input.tick_number > last_tick_number_) return true;
  if (!std::exchange(input.was_late, true))
    AddNotice(input.part.host, "its totals came late, so some of them count in a later interval.");
  return false;
}

uint64_t LiveMerger::WhenTickIsDue() const {
  uint64_t due_ns = kNever;
  for (const Input& input : inputs_) {
    if (input.state != State::kAtTick) continue;
    if (idle_inputs_ == 0 || input.stream.is_full()) return 0;
    due_ns = std::min(due_ns, input.stream.arrived_ns() + kTickWaitNs + options_.interval_ns / 2);
  }
  return due_ns;
}

void LiveMerger::Tick(uint64_t now_ns) {
  last_tick_number_ = UINT64_MAX;
  for (const Input& input : inputs_) {
    if (input.state == State::kAtTick)
      last_tick_number_ = std::min(last_tick_number_, input.tick_number);
  }
  const auto is_at_this_tick = [this](const Input& input) {
    return input.state == State::kAtTick && input.tick_number == last_tick_number_;
  };
  pb::Tick tick;
  tick.set_time_ns(last_tick_ns_ + 1);
  for (const Input& input : inputs_) {
    tick.set_lost(tick.lost() + input.stream.lost());
    if (!is_at_this_tick(input)) continue;
    const uint64_t time_ns = input.stream.tick()->time_ns() + input.part.shift_ns;
    tick.set_time_ns(std::max(tick.time_ns(), time_ns));
  }
  last_tick_ns_ = tick.time_ns();
  consumer_.Tick(tick);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (is_at_this_tick(inputs_[i])) Step(i, now_ns);
  }
}

// A daemon that is told to exit ends its traces in good order, summary and all.
std::optional<std::string> LiveMerger::FailureOf(const NodeStream& stream) const {
  if (stream.failure() || is_stopping_) return stream.failure();
  const pb::Summary summary = stream.Summary();
  const uint64_t lasted_ns = DurationUntil(*stream.header(), summary.end_time_ns());
  if (options_.duration_ns > 0 && lasted_ns >= options_.duration_ns) return std::nullopt;
  if (options_.max_samples && summary.samples() >= *options_.max_samples) return std::nullopt;
  return "its trace ended early, as when its pmud is restarted";
}

void LiveMerger::NoteEnd(const Input& input) {
  const std::optional<std::string> reason = FailureOf(input.stream);
  if (!reason) return;
  pb::FailedHost& failure = failures_.emplace_back();
  failure.set_host(input.part.host);
  failure.set_reason(*reason);
  consumer_.sink().OnNotice(fmt::format("{} has failed: {}", input.part.host, *reason));
}

void LiveMerger::AddNotice(const std::string& host, const std::string& notice) {
  constexpr size_t kMaxRepeats = 3;
  constexpr size_t kMaxRemembered = 10'000;
  if (notice_counts_.size() == kMaxRemembered) notice_counts_.clear();
  const size_t count = ++notice_counts_[std::hash<std::string>()(notice)];
  if (count > kMaxRepeats + 1) return;
  const char* others = count > kMaxRepeats ? ", and perhaps more nodes" : "";
  consumer_.sink().OnNotice(fmt::format("{}{}: {}", host, others, notice));
}

bool LiveMerger::has_enough_samples() const {
  return options_.max_samples && delivered_ >= *options_.max_samples;
}

bool LiveMerger::has_ended() const {
  return std::ranges::all_of(inputs_,
                             [](const Input& input) { return input.state == State::kEnded; });
}

pb::Summary LiveMerger::Summary() const {
  std::vector<pb::Summary> summaries;
  summaries.reserve(inputs_.size());
  for (const Input& input : inputs_) summaries.push_back(input.stream.Summary());
  pb::Summary all = translator_.AddUp(summaries);
  all.set_samples(all.samples() - past_limit_);
  all.set_skipped(all.skipped() + past_limit_);
  all.mutable_failed_hosts()->Add(failures_.begin(), failures_.end());
  return all;
}

}  // namespace pmud
