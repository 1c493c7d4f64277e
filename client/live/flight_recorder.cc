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

// A trigger that always matches must not fill the disk.
constexpr uint64_t kMinTriggerGapNs = kNsPerSecond;
constexpr uint32_t kMaxTriggeredWindows = 1000;

std::string PartialPath(const std::string& path) {
  return fmt::format("{}.{}.part", path, getpid());
}

class FlightRecorder final : public PacketConsumer, TraceSink {
 public:
  FlightRecorder(const WindowOptions& options, std::string path, const pb::Header& header,
                 std::optional<SampleFilter> trigger)
      : last_ns_(options.last_ns),
        path_(std::move(path)),
        trigger_(std::move(trigger)),
        window_(header, options.max_bytes) {}

  TraceSink& sink() override { return *this; }
  Result<> Keep(std::string_view frame) override { return window_.Add(frame, NowNs()); }

  Result<> Flush() override {
    window_.KeepFrom(WindowStart(newest_ns_));
    return status_;
  }

  void OnUserSignal() override { signalled_ns_ = signalled_ns_.value_or(NowNs()); }

  // Matches that come soon after a window share the next one.
  bool TakeWishForTally() override {
    if (awaits_tally_ || !(signalled_ns_ || (matched_ns_ && NowNs() >= next_trigger_ns_)))
      return false;
    return awaits_tally_ = true;
  }

  // The window is still there after a failure, so the trace goes on.
  void OnTally(const pb::Summary& tally) override {
    awaits_tally_ = false;
    if (const Result<> saved = Save(&tally, false); !saved.ok()) Say(saved.error().message);
  }

 private:
  void OnHeader(const pb::Header& /*header*/) override {}
  void OnNotice(std::string_view notice) override { Say(notice); }
  void OnReset() override {}
  void OnSummary(const pb::Summary& summary) override { status_ = Save(&summary, true); }

  void OnCutShort() override {
    if (const Result<> saved = Save(nullptr, true); !saved.ok()) Say(saved.error().message);
  }

  void OnSample(const Sample& sample) override {
    newest_ns_ = std::max(newest_ns_, sample.end_ns());
    if (trigger_ && !matched_ns_ && trigger_->Matches(sample))
      matched_ns_ = sample.call.has_returned() ? sample.end_ns() : NowNs();
  }

  // It reaches back from the earliest reason to write it.
  uint64_t WindowStart(uint64_t now_ns) const {
    const uint64_t end_ns =
        std::min({now_ns, matched_ns_.value_or(now_ns), signalled_ns_.value_or(now_ns)});
    return end_ns - std::min(end_ns, last_ns_);
  }

  std::string NumberedPath() {
    std::error_code error;
    while (fs::exists(fs::symlink_status(fmt::format("{}.{}", path_, number_), error))) ++number_;
    return fmt::format("{}.{}", path_, number_);
  }

  Result<> Rename(const std::string& from, const std::string& to) const {
    if (rename(from.c_str(), to.c_str()) == 0) return Ok{};
    return FailErrno("cannot move {} to {}", from, to);
  }

  Result<pb::Summary> WriteWindow(uint64_t from_ns, const pb::Summary* tally,
                                  const std::string& path) {
    PMUD_ASSIGN(Output file, Output::Open(PartialPath(path_)));
    Result<pb::Summary> summary = window_.Write(from_ns, tally, [&file](std::string_view bytes) {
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

  Result<> Save(const pb::Summary* tally, bool is_last) {
    const uint64_t wanted_ns = WindowStart(tally != nullptr ? tally->end_time_ns() : NowNs());
    const uint64_t from_ns = std::max(wanted_ns, window_.whole_from_ns());
    const bool is_triggered = std::exchange(matched_ns_, std::nullopt).has_value();
    const bool is_signalled = std::exchange(signalled_ns_, std::nullopt).has_value();
    if (is_triggered) next_trigger_ns_ = NowNs() + std::max(last_ns_, kMinTriggerGapNs);
    // The window that the user was waiting for keeps its name.
    const std::string path =
        triggered_ > 0 && !is_triggered && !is_signalled ? NumberedPath() : path_;
    PMUD_ASSIGN(const pb::Summary summary,
                WriteWindow(from_ns, tally, path).Context("cannot write the window"));
    const char* reason = is_last ? "at the end" : "on SIGUSR1";
    Say(fmt::format("wrote {} {}: {}", path, is_triggered ? "as the trigger matched" : reason,
                    SummaryText(tally != nullptr ? &summary : nullptr, summary.samples(), {})));
    if (from_ns > wanted_ns) {
      Say(fmt::format("the window lacks its first {}, for lack of room. Raise --window-size.",
                      FormatDuration(from_ns - wanted_ns)));
    }
    if (is_triggered && ++triggered_ == kMaxTriggeredWindows) {
      Say(fmt::format("the trigger is off now, after the limit of {}.",
                      Counted(triggered_, "window")));
      trigger_.reset();
    }
    return Ok{};
  }

  const uint64_t last_ns_;
  const std::string path_;
  std::optional<SampleFilter> trigger_;
  PacketWindow window_;
  uint64_t newest_ns_ = 0;
  std::optional<uint64_t> matched_ns_;
  std::optional<uint64_t> signalled_ns_;
  uint64_t next_trigger_ns_ = 0;
  uint32_t triggered_ = 0;
  uint32_t number_ = 1;
  bool awaits_tally_ = false;
  Result<> status_ = Ok{};
};

}  // namespace

Result<std::unique_ptr<PacketConsumer>> MakeFlightRecorder(const Options& options,
                                                           const pb::Header& header) {
  std::optional<SampleFilter> trigger;
  if (!options.window.trigger.empty()) {
    PMUD_ASSIGN(trigger, SampleFilter::Bind(options.window.trigger, header).Context("--trigger"));
    if (!trigger->notice().empty()) Say(trigger->notice());
  }
  std::error_code error;
  std::string path = options.output;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error))
    return Fail("--last needs a plain file for -o, and {} is none.", path);
  if (fs::is_symlink(path, error) && fs::exists(path, error)) path = fs::canonical(path, error);
  // A mistake should show now, and not when the window is wanted.
  if (!Output::Open(PartialPath(path)).ok())
    return Fail("cannot write {}: {}. Choose another -o.", path, ErrnoText(errno));
  unlink(PartialPath(path).c_str());
  PMUD_TRY(MoveAside(path));
  Say(fmt::format("keeping the last {}. To write it: kill -USR1 {}",
                  FormatDuration(options.window.last_ns), getpid()));
  return {std::make_unique<FlightRecorder>(options.window, path, header, std::move(trigger))};
}

}  // namespace pmud
