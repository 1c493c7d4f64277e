#include "client/live/printer.h"

#include <unistd.h>

#include <filesystem>

#include "client/formats/check_view.h"
#include "client/formats/formats.h"
#include "client/opencl/calls/program_dump.h"
#include "client/views/view.h"
#include "common/clock.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

// Shows no sample, and says the summary on stderr after a prefix.
class SummaryView final : public View {
 public:
  SummaryView(const ViewOptions& options, Output& output, const char* prefix)
      : View(options, output), prefix_(prefix) {}

 private:
  void Show(const Sample& /*sample*/) override {}
  void End(const pb::Summary* summary) override { Say(prefix_ + SummaryLine(summary)); }

  const char* prefix_;
};

class Printer final : public PacketConsumer {
 public:
  Printer(const PrinterOptions& options, const pb::Header& header, Output output,
          std::optional<Output> recording)
      : output_(std::move(output)), recording_(std::move(recording)) {
    if (options.only_summary) {
      view_ = std::make_unique<SummaryView>(options.view, output_, recording_ ? "recorded " : "");
    } else {
      view_ = MakeView(options.view, header, output_);
    }
    if (recording_) recording_->Write(MakePreamble());
  }

  TraceSink& sink() override { return *view_; }

  // An older daemon gives no time.
  void Tick(const pb::Tick& tick) override {
    view_->Tick({.time_ns = tick.time_ns() != 0 ? tick.time_ns() : NowNs(), .lost = tick.lost()});
  }

  ViewNeeds Attend() override { return view_->Attend(); }

  // The packet is saved before it is shown, because showing it may have to wait for a slow reader.
  Result<> Keep(std::string_view packet) override {
    if (!recording_) return Ok{};
    recording_->Write(packet);
    const Result<> written = recording_->Flush();
    if (written.ok()) return Ok{};
    return Error{written.error().message + ". What was written until now can be replayed.",
                 written.error().code};
  }

  Result<> Flush() override {
    PMUD_TRY(output_.Flush());
    return view_->status();
  }

 private:
  Output output_;
  std::optional<Output> recording_;
  std::unique_ptr<View> view_;
};

}  // namespace

Result<> MoveAside(const std::string& named_path) {
  std::error_code error;
  if (!fs::is_regular_file(named_path, error) || fs::is_empty(named_path, error)) return Ok{};
  const std::string path =
      fs::is_symlink(named_path, error) ? fs::canonical(named_path, error).native() : named_path;
  const std::string old = path + ".old";
  if (fs::exists(fs::symlink_status(old, error)) && !IsRecording(old)) {
    return Fail("{} would move to {}, which exists and is not a recording. Choose another -o.",
                path, old);
  }
  fs::rename(path, old, error);
  if (error)
    return Fail("cannot move {} to {}: {}. Choose another -o.", path, old, error.message());
  Say(fmt::format("moved the earlier {} to {}", path, old));
  return Ok{};
}

Result<std::unique_ptr<PacketConsumer>> MakePrinter(const PrinterOptions& options,
                                                    const pb::Header& header) {
  PMUD_TRY(CheckView(options.view, header));
  PMUD_TRY(PrepareDumpFolder(options.view.dump_folder));
  PMUD_ASSIGN(Output output, Output::Open(options.output));
  std::optional<Output> recording;
  if (options.recording) {
    PMUD_TRY(MoveAside(*options.recording));
    PMUD_ASSIGN(recording, Output::Open(*options.recording));
  }
  return {std::make_unique<Printer>(options, header, std::move(output), std::move(recording))};
}

Result<> CheckPlaceOfRecording(const std::string& path) {
  if (!path.empty() || isatty(STDOUT_FILENO) != 1) return Ok{};
  return Fail("a recording is not for a terminal. Give -o a file, or redirect stdout.");
}

// The view must not hold stdout: in the background, that would keep its reader waiting.
Result<std::unique_ptr<PacketConsumer>> MakeRecorder(const ViewOptions& view,
                                                     const std::string& path,
                                                     const pb::Header& header) {
  return MakePrinter({.view = view, .output = "/dev/null", .only_summary = true, .recording = path},
                     header);
}

}  // namespace pmud
