#include "client/live/flight_recorder.h"

#include <unistd.h>

#include <filesystem>

#include "client/filter/sample_filter.h"
#include "client/live/printer.h"
#include "client/views/view.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"
#include "trace/windows/packet_window.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

// These keep a trigger that always matches from filling the disk.
constexpr uint64_t kMinTriggerGapNs = kNsPerSecond;
constexpr uint32_t kMaxTriggeredWindows = 1000;

// A window is written under this name, and renamed once it is complete.
std::string PartialPath(const std::string& path) {
  return fmt::format("{}.{}.part", path, getpid());
}

class FlightRecorder final : public PacketConsumer, TraceSink {
 public:
  FlightRecorder(const FlightRecorderOptions& options, std::string path, const pb::Header& header,
                 std::optional<SampleFilter> trigger)
      : last_ns_(options.last_ns),
        path_(std::move(path)),
        trigger_(std::move(trigger)),
        window_(header, options.max_bytes) {}

  TraceSink& sink() override { return *this; }
  Result<> Keep(std::string_view packet) override { return window_.Add(packet, NowNs()); }

  Result<> Flush() override {
    window_.KeepFrom(WindowStart(newest_ns_));
    return status_;
  }

  bool is_flight_recorder() const override { return true; }

  void OnUserSignal() override {
    if (!signalled_ns_) signalled_ns_ = NowNs();
  }

  bool WantsHitCounts() const override {
    if (awaits_counts_) return false;
    // Matches that come soon after a window share the next one.
    const bool is_trigger_due = matched_ns_ && NowNs() >= next_trigger_ns_;
    return signalled_ns_ || is_trigger_due;
  }

  void OnHitCountsRequested() override { awaits_counts_ = true; }

  void OnHitCounts(const pb::Summary& counts) override {
    awaits_counts_ = false;
    const Result<> saved = Save(&counts, "on SIGUSR1");
    // The window is still in memory after a failure, so the trace goes on.
    if (!saved.ok()) Say(saved.error().message);
  }

 private:
  void OnHeader(const pb::Header& /*header*/) override {}
  void OnNotice(std::string_view notice) override { SayOnce(notice); }
  void OnReset() override {}
  void OnSummary(const pb::Summary& summary) override { status_ = Save(&summary, "at the end"); }

  void OnCutShort() override {
    const Result<> saved = Save(/*counts=*/nullptr, "at the end");
    if (!saved.ok()) Say(saved.error().message);
  }

  void OnSample(const Sample& sample) override {
    newest_ns_ = std::max(newest_ns_, sample.end_ns());
    if (!trigger_ || matched_ns_ || !trigger_->Matches(sample)) return;
    matched_ns_ = sample.call.has_returned() ? sample.end_ns() : NowNs();
  }

  // The window reaches back from the earliest event that is still waiting to be written.
  uint64_t WindowStart(uint64_t now_ns) const {
    const uint64_t end_ns =
        std::min({now_ns, matched_ns_.value_or(now_ns), signalled_ns_.value_or(now_ns)});
    return end_ns - std::min(end_ns, last_ns_);
  }

  // Returns the first of FILE.1, FILE.2 and so on that does not exist.
  std::string NumberedPath() {
    std::error_code error;
    while (fs::exists(fs::symlink_status(fmt::format("{}.{}", path_, next_number_), error)))
      ++next_number_;
    return fmt::format("{}.{}", path_, next_number_);
  }

  static Result<> Rename(const std::string& from, const std::string& to) {
    if (rename(from.c_str(), to.c_str()) == 0) return Ok{};
    return FailErrno("cannot move {} to {}", from, to);
  }

  Result<pb::Summary> WriteWindow(uint64_t from_ns, const pb::Summary* counts,
                                  const std::string& path) {
    PMUD_ASSIGN(Output file, Output::Open(PartialPath(path_)));
    Result<pb::Summary> summary = window_.Write(from_ns, counts, [&file](std::string_view bytes) {
      file.Write(bytes);
      return file.Flush();
    });
    if (!summary.ok()) {
      unlink(PartialPath(path_).c_str());
      return summary;
    }
    std::error_code error;
    if (fs::exists(path, error) && !fs::is_empty(path, error)) {
      const std::string numbered = NumberedPath();
      PMUD_TRY(Rename(path, numbered));
      Say(fmt::format("moved the earlier window to {}", numbered));
    }
    PMUD_TRY(Rename(PartialPath(path_), path));
    return summary;
  }

  // `counts` is null if the daemon was lost. `occasion` is what the user is told, unless the
  // trigger has matched.
  Result<> Save(const pb::Summary* counts, const char* occasion) {
    const uint64_t wanted_ns = WindowStart(counts != nullptr ? counts->end_time_ns() : NowNs());
    const uint64_t from_ns = std::max(wanted_ns, window_.whole_from_ns());
    const bool is_triggered = matched_ns_.has_value();
    const bool is_asked_for = is_triggered || signalled_ns_.has_value();
    matched_ns_.reset();
    signalled_ns_.reset();
    if (is_triggered) next_trigger_ns_ = NowNs() + std::max(last_ns_, kMinTriggerGapNs);

    // A triggered window is the one that the user was waiting for, so the window at the end of the
    // trace does not take its name.
    const std::string path = triggered_windows_ > 0 && !is_asked_for ? NumberedPath() : path_;
    PMUD_ASSIGN(const pb::Summary summary,
                WriteWindow(from_ns, counts, path).Context("cannot write the window"));
    Say(fmt::format("wrote {} {}: {}", path, is_triggered ? "as the trigger matched" : occasion,
                    SummaryText(counts != nullptr ? &summary : nullptr, summary.samples(), {})));
    if (from_ns > wanted_ns) {
      Say(fmt::format("the window lacks its first {}, for lack of room. Raise --window-size.",
                      FormatDuration(from_ns - wanted_ns)));
    }
    if (is_triggered) CountTriggeredWindow();
    return Ok{};
  }

  void CountTriggeredWindow() {
    ++triggered_windows_;
    if (triggered_windows_ != kMaxTriggeredWindows) return;
    Say(fmt::format("the trigger is off now, after the limit of {}.",
                    Counted(triggered_windows_, "window")));
    trigger_.reset();
  }

  const uint64_t last_ns_;
  const std::string path_;
  std::optional<SampleFilter> trigger_;
  PacketWindow window_;
  uint64_t newest_ns_ = 0;
  // When the trigger first matched, and when SIGUSR1 first came, since the last window.
  std::optional<uint64_t> matched_ns_;
  std::optional<uint64_t> signalled_ns_;
  uint64_t next_trigger_ns_ = 0;
  uint32_t triggered_windows_ = 0;
  uint32_t next_number_ = 1;
  bool awaits_counts_ = false;
  Result<> status_ = Ok{};
};

// A mistake in -o should show now, and not when the window is wanted.
Result<> CheckWindowCanBeWritten(const std::string& path) {
  const Result<Output> file = Output::Open(PartialPath(path));
  if (!file.ok()) return Fail("cannot write {}: {}. Choose another -o.", path, ErrnoText(errno));
  unlink(PartialPath(path).c_str());
  return Ok{};
}

}  // namespace

Result<std::unique_ptr<PacketConsumer>> MakeFlightRecorder(const FlightRecorderOptions& options,
                                                           std::string path,
                                                           const pb::Header& header) {
  std::optional<SampleFilter> trigger;
  if (!options.trigger.empty()) {
    PMUD_ASSIGN(trigger, SampleFilter::Bind(options.trigger, header).Context("--trigger"));
    if (!trigger->notice().empty()) Say(trigger->notice());
  }
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error))
    return Fail("--last needs a plain file for -o, and {} is none.", path);
  // Renaming a window onto a link would replace the link.
  if (fs::is_symlink(path, error) && fs::exists(path, error)) path = fs::canonical(path, error);
  PMUD_TRY(CheckWindowCanBeWritten(path));
  PMUD_TRY(MoveAside(path));
  Say(fmt::format("keeping the last {}. To write it: kill -USR1 {}",
                  FormatDuration(options.last_ns), getpid()));
  return {std::make_unique<FlightRecorder>(options, path, header, std::move(trigger))};
}

}  // namespace pmud
