#include "client/commands/commands.h"
#include "client/live_trace.h"
#include "client/views/view.h"

namespace pmud {
namespace {

class Printer final : public FrameConsumer {
 public:
  Printer(const ViewOptions& options, Output output)
      : output_(std::move(output)), view_(MakeView(options, output_)) {}

  TraceSink& sink() override { return *view_; }
  Result<> Keep(std::string_view /*frame*/) override { return Ok{}; }
  void Tick() override { view_->Tick(); }
  Result<> Flush() override { return output_.Flush(); }

 private:
  Output output_;
  std::unique_ptr<View> view_;
};

}  // namespace

Result<int> Probe(const Options& options) {
  return RunLiveTrace(options, [&]() -> Result<std::unique_ptr<FrameConsumer>> {
    PMUD_ASSIGN(Output output, Output::Open(options.output));
    return {std::make_unique<Printer>(options.view, std::move(output))};
  });
}

}  // namespace pmud
