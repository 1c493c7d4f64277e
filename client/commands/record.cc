#include <unistd.h>

#include <filesystem>

#include "client/commands/commands.h"
#include "client/live_trace.h"
#include "client/views/view.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

bool IsRecording(const std::string& path) {
  const Result<Fd> file = OpenRegularFile(path);
  return file.ok() && FileStartsWith(file->get(), kRecordingMagic);
}

// Only a recording is ever overwritten, and only the one before last.
Result<> MoveAside(const std::string& named) {
  std::error_code error;
  if (!fs::is_regular_file(named, error) || fs::is_empty(named, error)) return Ok{};
  const std::string path =
      fs::is_symlink(named, error) ? fs::canonical(named, error).native() : named;
  const std::string old = path + ".old";
  if (fs::exists(old, error) && !IsRecording(old)) {
    return Fail("{} would move to {}, which exists and is not a recording. Choose another -o.",
                path, old);
  }
  fs::rename(path, old, error);
  if (error)
    return Fail("cannot move {} to {}: {}. Choose another -o.", path, old, error.message());
  Say(fmt::format("moved the earlier {} to {}", path, old));
  return Ok{};
}

// Each frame goes to the file as it arrives, so a killed client loses only what it had not
// received.
class Recorder final : public FrameConsumer, View {
 public:
  // The file is on the heap because the view, which refers to it, is constructed first.
  Recorder(const ViewOptions& options, std::unique_ptr<Output> file)
      : View(options, *file), file_(std::move(file)) {
    file_->Write(MakePreamble());
  }

  TraceSink& sink() override { return *this; }
  Result<> Keep(std::string_view frame) override {
    file_->Write(frame);
    return Ok{};
  }
  Result<> Flush() override { return file_->Flush(); }

 private:
  void Show(const Sample& /*sample*/) override {}
  void End(const pb::Summary* summary) override { Say("recorded " + SummaryLine(summary)); }

  std::unique_ptr<Output> file_;
};

}  // namespace

Result<int> Record(const Options& options) {
  if (options.output.empty() && isatty(STDOUT_FILENO) == 1) {
    return Fail("a recording is not for a terminal. Give -o a file, or redirect stdout.");
  }
  return RunLiveTrace(options, [&]() -> Result<std::unique_ptr<FrameConsumer>> {
    PMUD_TRY(MoveAside(options.output));
    PMUD_ASSIGN(Output file, Output::Open(options.output));
    return {std::make_unique<Recorder>(options.view, std::make_unique<Output>(std::move(file)))};
  });
}

}  // namespace pmud
