// --format csv for samples: writes a line for each hit. Each name of a captured value has a column,
// which stays empty for the functions that lack it.
#include <map>

#include "client/views/csv/csv_columns.h"
#include "client/views/csv/csv_views.h"
#include "client/views/parts/time_of_day.h"
#include "client/views/parts/value_text.h"
#include "trace/unknown_cpu.h"

namespace pmud {
namespace {

class SamplesCsvView final : public View {
 public:
  using View::View;

 private:
  struct ProbeCells {
    std::string names;
    // The column of each of its fields, counted from the first column of values.
    std::vector<size_t> columns;
  };

  void Begin() override {
    std::map<std::string_view, size_t> columns;
    for (const pb::Probe& probe : header().probes()) {
      ProbeCells& cells = probes_.emplace_back();
      cells.names = CsvLine().Text(NameOf(probe)).Text(probe.function()).cells();
      for (const pb::Field& field : probe.fields()) {
        const auto [column, is_new] = columns.try_emplace(field.name(), value_names_.size());
        if (is_new) value_names_.push_back(field.name());
        cells.columns.push_back(column->second);
        if (IsBlob(field)) may_cut_values_ = true;
      }
    }
  }

  // Only a sample shows whether the trace is merged from several hosts, or is of containers.
  void WriteHeadings(const Thread& first) {
    has_headings_ = true;
    has_hosts_ = !first.host.empty();
    has_containers_ = first.in != ContainerName();
    std::vector<std::string> before{"time_ns"};
    if (options().time_of_day) before.emplace_back("time_of_day");
    if (has_hosts_) before.emplace_back("host");
    if (has_containers_) before.insert(before.end(), {"namespace", "pod", "container"});
    before.insert(before.end(), {"pid", "tid", "comm", "cpu", "probe", "function"});
    std::vector<std::string> after;
    if (may_cut_values_) after.emplace_back("cut");
    if (header().has_returns()) after.insert(after.end(), {"ended", "duration_ns", "age_ns"});
    AddMeasureHeadings(header(), ratios(), after);
    if (header().has_why()) AddWhyHeadings(after);
    if (shows_stacks()) after.emplace_back("stack");
    output().Write(HeadingLine(before, value_names_, after));
  }

  std::string RenderThread(const Thread& thread) const override {
    CsvLine line;
    if (has_hosts_) line.Text(thread.host);
    if (has_containers_)
      line.Text(thread.in.pod_namespace).Text(thread.in.pod).Text(thread.in.container);
    return line.Number(thread.pid).Number(thread.tid).Text(thread.comm).cells();
  }

  std::string RenderStack(const ShownStack& stack) const override { return CsvStack(stack); }

  void AddValues(const Sample& sample, CsvLine& line) const {
    const pb::Probe& probe = header().probes(static_cast<int>(sample.probe));
    std::vector<std::string> cells(value_names_.size());
    std::string cut_names;
    for (int i = 0; i < probe.fields_size(); ++i) {
      const Value& value = sample.values[i];
      cells[probes_[sample.probe].columns[i]] = CsvValue(probe.fields(i), value);
      if (!IsValueCut(probe.fields(i), value)) continue;
      if (!cut_names.empty()) cut_names += ' ';
      cut_names += probe.fields(i).name();
    }
    for (const std::string& cell : cells) line.Cell(cell);
    if (may_cut_values_) line.Text(cut_names);
  }

  void Show(const Sample& sample) override {
    if (!has_headings_) WriteHeadings(*sample.thread);
    if (!has_containers_ && !sample.thread->in.container.empty() && !has_told_of_containers_) {
      has_told_of_containers_ = true;
      Say("some samples are from containers, but the first was not, so there are no columns for "
          "that. --format json has them.");
    }
    CsvLine line;
    line.Number(sample.time_ns);
    if (options().time_of_day) line.Text(TimestampText(header(), sample.time_ns));
    line.Cell(RenderedThread(*sample.thread));
    line.Number(sample.cpu == kUnknownCpu ? std::nullopt : std::optional(sample.cpu));
    line.Cell(probes_[sample.probe].names);
    AddValues(sample, line);

    const Call& call = sample.call;
    if (header().has_returns()) {
      line.Text(EndingName(call.ending));
      line.Number(call.has_returned() ? std::optional(call.duration_ns) : std::nullopt);
      line.Number(call.age_ns);
    }
    const uint64_t returned = call.has_returned() ? sample.count : 0;
    AddMeasureCells(header(), ratios(), call, returned, sample.counters, line);
    if (header().has_why())
      AddWhyCells(sample.why, WhySubjectOf(options(), header(), sample), line);
    if (shows_stacks()) line.Cell(RenderedStack(*sample.stack));
    output().buffer() += line.End();
  }

  void End(const pb::Summary* summary) override {
    if (!has_headings_) WriteHeadings(Thread());
    if (output().Flush().ok()) Say(SummaryLine(summary));
  }

  std::vector<ProbeCells> probes_;
  std::vector<std::string> value_names_;
  bool may_cut_values_ = false;
  bool has_headings_ = false;
  bool has_hosts_ = false;
  bool has_containers_ = false;
  bool has_told_of_containers_ = false;
};

}  // namespace

std::unique_ptr<View> MakeSamplesCsvView(const ViewOptions& options, Output& output) {
  return std::make_unique<SamplesCsvView>(options, output);
}

}  // namespace pmud
