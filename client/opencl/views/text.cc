// The text view of an OpenCL trace. It writes a line for each call, and then a table of the kernels
// and one of the other functions.
#include <algorithm>

#include "client/opencl/views/base_view.h"
#include "client/opencl/views/opencl_views.h"
#include "client/views/parts/table.h"
#include "client/views/parts/text_parts.h"
#include "client/views/parts/time_of_day.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

class ClText final : public ClView {
 public:
  using ClView::ClView;

 private:
  bool writes_json() const override { return false; }
  std::string RenderStack(const ShownStack& stack) const override {
    return StackText(stack, "    ", output()) + '\n';
  }

  std::string TimeText(uint64_t time_ns) const {
    if (options().time_of_day) return TimeOfDayText(header(), time_ns);
    const uint64_t since_start_ns = time_ns - std::min(time_ns, FirstTimeNs(header()));
    return fmt::format("{:3}.{:06}", since_start_ns / kNsPerSecond,
                       since_start_ns % kNsPerSecond / 1000);
  }

  void ShowCall(const ClCall& call) override {
    if (options().totals) return;
    const Thread& thread = call.thread;
    const std::string host = thread.host.empty() ? "" : Printable(thread.host) + ' ';
    const std::string duration = call.call.has_returned()
                                     ? FormatDuration(call.call.duration_ns)
                                     : std::string(EndingName(call.call.ending));
    std::string line = fmt::format("{}  {}{}/{}  {:<25} {:>7}", TimeText(call.time_ns), host,
                                   thread.pid, thread.tid, Printable(call.function), duration);
    line += call.details;
    if (call.call.age_ns) line += "  age=" + FormatDuration(*call.call.age_ns);
    if (call.device) {
      const DeviceTimes& device = *call.device;
      const uint64_t waited_ns = device.start_ns - std::min(device.start_ns, device.queued_ns);
      line += fmt::format("  waited={}  device={}", FormatDuration(waited_ns),
                          FormatDuration(device.duration_ns()));
    }
    output().buffer().append(line).append("\n").append(call.stack);
    needs_gap_ = call.stack.empty();
  }

  template <typename Cell>
  static Column NumberColumn(const char* heading, const std::vector<Total>& rows, Cell cell) {
    Column column{.is_number = true, .cells = {heading}};
    for (const Total& row : rows) column.cells.push_back(cell(row));
    return column;
  }

  static Column NameColumn(const char* heading, const std::vector<Total>& rows) {
    Column column{.cells = {heading}};
    for (const Total& row : rows)
      column.cells.push_back(row.name.empty() ? "(unknown)" : Printable(row.name));
    return column;
  }

  // "+?" marks a sum that lacks the times of some commands.
  static std::string DeviceTimeCell(const Total& row) {
    if (row.timed == 0) return "-";
    const bool is_partial = row.timed + row.failed < row.count;
    return FormatDuration(row.device_ns) + (is_partial ? "+?" : "");
  }

  // Returns the columns with which both tables begin.
  std::vector<Column> CountsAndTimes(const char* heading, const std::vector<Total>& rows) const {
    const auto count = [](const Total& row) { return WithCommas(row.count); };
    const auto failed = [](const Total& row) { return WithCommas(row.failed); };
    const auto host_time = [](const Total& row) { return FormatDuration(row.host_ns); };
    std::vector<Column> columns{NumberColumn(heading, rows, count)};
    if (std::ranges::any_of(rows, [](const Total& row) { return row.failed > 0; }))
      columns.push_back(NumberColumn("failed", rows, failed));
    columns.push_back(NumberColumn("host", rows, host_time));
    if (has_layer()) columns.push_back(NumberColumn("device", rows, DeviceTimeCell));
    return columns;
  }

  std::vector<Column> KernelColumns(const Totals& totals) const {
    const std::vector<Total>& rows = totals.kernels;
    const auto mean_time = [](const Total& row) {
      return row.timed == 0 ? "-" : FormatDuration(row.device_ns / row.timed);
    };
    const auto share = [&](const Total& row) {
      return Percentage(totals.SizeOf(row), totals.kernels_ns);
    };
    std::vector<Column> columns = CountsAndTimes("launches", rows);
    if (has_layer()) columns.push_back(NumberColumn("each", rows, mean_time));
    columns.push_back(NumberColumn("share", rows, share));
    columns.push_back(NameColumn("kernel", rows));
    return columns;
  }

  std::vector<Column> FunctionColumns(const std::vector<Total>& rows) const {
    const auto bytes = [](const Total& row) { return row.bytes ? FormatSize(*row.bytes) : "-"; };
    std::vector<Column> columns = CountsAndTimes("calls", rows);
    columns.push_back(NumberColumn("bytes", rows, bytes));
    columns.push_back(NameColumn("function", rows));
    return columns;
  }

  void ShowTable(const std::vector<Column>& columns) {
    std::vector<std::string> lines = TableLines(columns);
    lines[0] = output().Styled(Style::kStrong, lines[0]);
    for (const std::string& line : lines) output().Write(line + '\n');
    output().Write("\n");
  }

  void ShowTotals(const Totals& totals, const pb::Summary* summary) override {
    if (needs_gap_) output().Write("\n");
    if (!totals.kernels.empty()) ShowTable(KernelColumns(totals));
    if (!totals.functions.empty()) ShowTable(FunctionColumns(totals.functions));
    output().Write(output().Styled(Style::kStrong, SummaryLine(summary)) + '\n');
  }

  // Whether the tables need a blank line before them. A stack ends with one already.
  bool needs_gap_ = false;
};

}  // namespace

std::unique_ptr<View> MakeOpenClText(const ViewOptions& options, Output& output) {
  return std::make_unique<ClText>(options, output);
}

}  // namespace pmud
