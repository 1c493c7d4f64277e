// A line for each OpenCL call, and then tables of the kernels and of the other calls.
#include "common/text.h"
#include "client/opencl/views/base_view.h"
#include "client/opencl/views/opencl_views.h"
#include "client/views/parts/table.h"
#include "client/views/parts/text_parts.h"
#include "common/clock.h"
#include "common/quantities.h"

namespace pmud {
namespace {

class ClText final : public ClView {
 public:
  using ClView::ClView;

 private:
  std::string RenderStack(const ShownStack& stack) const override {
    return StackText(stack, "    ", output()) + '\n';
  }

  void ShowCall(const ClCall& call) override {
    if (options().totals) return;
    const uint64_t ns = call.time_ns - std::min(call.time_ns, FirstTimeNs(header()));
    const Thread& thread = call.thread;
    std::string line = fmt::format(
        "{:3}.{:06}  {}{}/{}  {:<25} {:>7}", ns / kNsPerSecond, ns % kNsPerSecond / 1000,
        thread.host.empty() ? "" : Printable(thread.host) + ' ', thread.pid, thread.tid,
        Printable(call.function),
        call.call.has_returned() ? FormatDuration(call.call.duration_ns)
                                 : std::string(EndingName(call.call.ending)));
    line += call.details;
    if (call.call.age_ns) line += "  age=" + FormatDuration(*call.call.age_ns);
    if (const std::optional<DeviceTimes>& device = call.device) {
      line += fmt::format(
          "  waited={}  device={}",
          FormatDuration(device->start_ns - std::min(device->start_ns, device->queued_ns)),
          FormatDuration(device->duration_ns()));
    }
    output().buffer().append(line).append("\n").append(call.stack);
    needs_gap_ = call.stack.empty();
  }

  void ShowTable(const Totals& totals, bool of_kernels) {
    const std::vector<Total>& rows = of_kernels ? totals.kernels : totals.functions;
    if (rows.empty()) return;
    std::vector<Column> columns;
    const auto add = [&](const char* heading, auto cell, bool is_number = true) {
      Column& column = columns.emplace_back(Column{is_number, {heading}});
      for (const Total& row : rows) column.cells.push_back(cell(row));
    };
    add(of_kernels ? "launches" : "calls", [](const Total& row) { return WithCommas(row.count); });
    if (std::ranges::any_of(rows, [](const Total& row) { return row.failed > 0; }))
      add("failed", [](const Total& row) { return WithCommas(row.failed); });
    add("host", [](const Total& row) { return FormatDuration(row.host_ns); });
    if (has_layer()) {
      add("device", [](const Total& row) {
        return row.timed == 0 ? "-"
                              : FormatDuration(row.device_ns) +
                                    (row.timed + row.failed < row.count ? "+?" : "");
      });
    }
    if (of_kernels && has_layer())
      add("each", [](const Total& row) {
        return row.timed == 0 ? "-" : FormatDuration(row.device_ns / row.timed);
      });
    if (of_kernels) {
      add("share",
          [&](const Total& row) { return Percentage(totals.SizeOf(row), totals.kernels_ns); });
    } else {
      add("bytes", [](const Total& row) { return row.bytes ? FormatSize(*row.bytes) : "-"; });
    }
    add(
        of_kernels ? "kernel" : "function",
        [](const Total& row) { return row.name.empty() ? "(unknown)" : Printable(row.name); },
        false);
    std::vector<std::string> lines = TableLines(columns);
    lines[0] = output().Styled(Style::kStrong, lines[0]);
    for (const std::string& line : lines) output().Write(line + '\n');
    output().Write("\n");
  }

  void ShowTotals(const Totals& totals, const pb::Summary* summary) override {
    if (needs_gap_) output().Write("\n");
    ShowTable(totals, true);
    ShowTable(totals, false);
    output().Write(output().Styled(Style::kStrong, SummaryLine(summary)) + '\n');
  }

  bool needs_gap_ = false;
};

}  // namespace

std::unique_ptr<View> MakeOpenClText(const ViewOptions& options, Output& output) {
  return std::make_unique<ClText>(options, output);
}

}  // namespace pmud
