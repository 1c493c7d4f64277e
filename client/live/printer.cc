#include "client/live/printer.h"

#include <filesystem>

#include "client/formats/check_view.h"
#include "client/formats/formats.h"
#include "client/opencl/calls/program_dump.h"
#include "client/views/view.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

class SummaryView final : public View {
 public:
  SummaryView(const ViewOptions& options, Output& output, const char* verb)
      : View(options, output), verb_(verb) {}

 private:
  void Show(const Sample& /*sample*/) override {}
  void End(const pb::Summary* summary) override { Say(verb_ + SummaryLine(summary)); }

  const char* verb_;
};

class Printer final : public PacketConsumer {
 public:
  Printer(const Options& options, const pb::Header& header, Output output,
          std::optional<Output> recording)
      : output_(std::move(output)),
        recording_(std::move(recording)),
        view_(options.command == Command::kRecord || options.is_quiet
                  ? std::make_unique<SummaryView>(options.view, output_,
                                                  recording_ ? "recorded " : "")
                  : MakeView(options.view, header, output_)) {
    if (recording_) recording_->Write(MakePreamble());
  }

  TraceSink& sink() override { return *view_; }
  void Tick() override { view_->Tick(); }

  // Before the frame is shown, which may have to wait for a slow reader.
  Result<> Keep(std::string_view frame) override {
    if (!recording_) return Ok{};
    recording_->Write(frame);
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

Result<> MoveAside(const std::string& named) {
  std::error_code error;
  if (!fs::is_regular_file(named, error) || fs::is_empty(named, error)) return Ok{};
  const std::string path =
      fs::is_symlink(named, error) ? fs::canonical(named, error).native() : named;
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

Result<std::unique_ptr<PacketConsumer>> MakePrinter(const Options& options,
                                                    const pb::Header& header,
                                                    const std::optional<std::string>& recording) {
  PMUD_TRY(CheckView(options.view, header));
  PMUD_TRY(PrepareDumpFolder(options.view.dump_folder));
  // A recorder in the background must not hold stdout, whose reader waits for its end.
  PMUD_ASSIGN(Output output,
              Output::Open(options.command == Command::kRecord ? "/dev/null" : options.output));
  std::optional<Output> file;
  if (recording) {
    PMUD_TRY(MoveAside(*recording));
    PMUD_ASSIGN(file, Output::Open(*recording));
  }
  return {std::make_unique<Printer>(options, header, std::move(output), std::move(file))};
}

}  // namespace pmud
