#include "client/replay/selection.h"

#include <chrono>
#include <thread>

#include "common/clock.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

uint64_t TimeOfMoment(const Moment& moment, const char* flag, const pb::Header& header) {
  const uint64_t first_ns = FirstTimeNs(header);
  if (!moment.time_of_day) return moment.ns + (moment.is_absolute ? 0 : first_ns);
  const uint64_t time_ns = SampleTimeOf(header, *moment.time_of_day);
  // The user may have meant another day, or another time zone.
  constexpr uint64_t kSlackNs = 60 * kNsPerSecond;
  if (!moment.time_of_day->has_date && time_ns + std::min(kSlackNs, first_ns) <= first_ns) {
    Say(fmt::format("{} is before the recording's start at {}. For another day, add the date.",
                    flag, DateAndTimeText(header, first_ns)));
  }
  return time_ns;
}

}  // namespace

Result<Selection> Selection::Bind(const SelectionOptions& options,
                                  std::optional<uint64_t> max_samples, const pb::Header& header) {
  Selection self;
  if (!options.filter.empty()) {
    PMUD_ASSIGN(self.filter_, SampleFilter::Bind(options.filter, header).Context("--if"));
    if (!self.filter_->notice().empty()) Say(self.filter_->notice());
  }
  if (options.slower_than_ns > 0 && !header.has_returns())
    return Error{"--slower-than needs a recording that was made with -r.", kWrongUsage};
  self.slower_than_ns_ = options.slower_than_ns;
  self.processes_ = ProcessSelection(options, header);

  self.range_.from_ns = TimeOfMoment(options.from.value_or(Moment()), "--from", header);
  if (options.to) self.range_.to_ns = TimeOfMoment(*options.to, "--to", header);
  if (options.duration_ns > 0) self.range_.to_ns = self.range_.from_ns + options.duration_ns;
  const bool has_times_of_day =
      options.from && options.to && options.from->time_of_day && options.to->time_of_day;
  if (has_times_of_day && self.range_.to_ns <= self.range_.from_ns && self.range_.to_ns > 0)
    return Error{"--to must be later than --from. If it is on another day, add the date.",
                 kWrongUsage};
  // A flight recorder's window has calls that began before its start.
  if (options.from) self.from_ns_ = self.range_.from_ns;
  self.is_paced_ = options.realtime;
  self.max_samples_ = max_samples;
  return self;
}

TraceSink& Selection::InFrontOf(TraceSink& view, Output& output) {
  view_ = &view;
  output_ = &output;
  const bool has_work = filter_ || under_ || !processes_.is_everything() || slower_than_ns_ > 0 ||
                        from_ns_ > 0 || range_.to_ns < UINT64_MAX || is_paced_;
  return has_work ? *this : view;
}

bool Selection::Admit(const Sample& sample) {
  if (!processes_.is_everything() && !processes_.Admit(*sample.thread)) return false;
  if (sample.time_ns < from_ns_ || sample.time_ns >= range_.to_ns) return false;
  ++in_range_;
  if (under_ && !under_->Admits(sample)) return false;
  if (filter_ && !filter_->Matches(sample)) return false;
  if (slower_than_ns_ == 0) return true;
  const Call& call = sample.call;
  const std::optional<uint64_t> lasted_ns = call.has_returned() ? call.duration_ns : call.age_ns;
  if (!lasted_ns) {
    not_timed_ += sample.count;
    return false;
  }
  return *lasted_ns > slower_than_ns_;
}

void Selection::KeepPace(const Sample& sample) {
  if (max_samples_ && passed_ >= *max_samples_) return;
  if (!pace_shift_ns_) pace_shift_ns_ = NowNs() - sample.end_ns();
  const auto wait_ns = static_cast<int64_t>(sample.end_ns() + *pace_shift_ns_ - NowNs());
  if (wait_ns <= static_cast<int64_t>(kNsPerMs)) return;
  const Result<> flushed = output_->Flush();
  if (flushed.ok()) std::this_thread::sleep_for(std::chrono::nanoseconds(wait_ns));
}

void Selection::OnSample(const Sample& sample) {
  const bool is_admitted = Admit(sample);
  if (!is_admitted) {
    rejected_ += sample.count;
    view_->OnPassedOver(sample);
    return;
  }
  if (is_paced_) KeepPace(sample);
  passed_ += sample.count;
  view_->OnSample(sample);
}

void Selection::OnReset() {
  if (under_) under_->ForgetStacks();
  view_->OnReset();
}

void Selection::TellWhatWasMissed() {
  if (under_) {
    for (const std::string& notice : under_->Notices()) view_->OnNotice(notice);
  }
  for (const std::string& notice : processes_.NoticesOfUnseen()) view_->OnNotice(notice);
  if (processes_.has_admitted_any() && in_range_ == 0 && rejected_ > 0)
    view_->OnNotice("no sample is in the time range. See replay --info.");
  if (not_timed_ == 0) return;
  view_->OnNotice(
      fmt::format("--slower-than left out {} that ended without a return to be timed by.",
                  Counted(not_timed_, "call")));
}

void Selection::OnSummary(const pb::Summary& summary) {
  TellWhatWasMissed();
  pb::Summary kept = summary;
  kept.set_hits(summary.hits() - std::min(summary.hits(), rejected_));
  kept.set_samples(summary.samples() - std::min(summary.samples(), rejected_));
  view_->OnSummary(kept);
}

void Selection::OnCutShort() {
  TellWhatWasMissed();
  view_->OnCutShort();
}

}  // namespace pmud
