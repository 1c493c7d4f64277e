#include "client/views/profile/profile.h"

#include <algorithm>
#include <cmath>

#include "client/views/parts/json_parts.h"
#include "client/views/parts/text_parts.h"
#include "client/views/parts/value_text.h"
#include "client/views/profile/nested_calls.h"
#include "client/views/totals/totals_view.h"
#include "common/near_matches.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

using Source = Weight::Source;

constexpr size_t kMaxNotices = 100;

struct FrameHash {
  size_t operator()(const Profile::Frame& frame) const {
    return std::hash<std::string>()(frame.name) ^ frame.address;
  }
};

class ProfileView final : public TotalsView {
 public:
  ProfileView(const ViewOptions& options, Output& output, std::function<void(Profile)> take)
      : TotalsView(options, output), take_(std::move(take)) {}

  void OnNotice(std::string_view notice) override {
    TotalsView::OnNotice(notice);
    if (profile_.notices.size() < kMaxNotices) profile_.notices.emplace_back(notice);
  }

  // A call that a replay leaves out may still link two others in a chain of tail calls.
  void OnPassedOver(const Sample& sample) override {
    if (sample.call.tail_caller && keeps_tail_callers()) RowOf(sample);
  }

 private:
  bool keeps_tail_callers() const override { return shows_stacks(); }

  uint32_t NumberOf(Profile::Frame frame) const {
    return numbers_.try_emplace(std::move(frame), numbers_.size()).first->second;
  }

  // Whether it is cut, and then the numbers of its frames.
  std::string RenderStack(const ShownStack& stack) const override {
    if (stack.frames.empty()) return {};
    std::string key;
    AppendBytes(key, static_cast<uint32_t>(!stack.is_complete()));
    for (const ShownFrame& shown : stack.frames) {
      const Frame& frame = shown.frame;
      AppendBytes(key, NumberOf({FunctionOrModule(shown), std::string(shown.location.file),
                                 shown.location.line, std::string(frame.module),
                                 std::string(frame.build_id), frame.address, shown.is_inlined}));
    }
    return key;
  }

  // Neither form has a raw line end.
  std::string RenderValue(const pb::Field& field, const Value& value) const override {
    return ValueText(field, value) + '\n' + JsonValue(field, value);
  }

  std::string RenderCall(const Sample& sample) override {
    constexpr size_t kMaxValuesBytes = 400;
    std::string values;
    AppendValuesText(header().probes(static_cast<int>(sample.probe)), sample, values);
    if (values.size() > kMaxValuesBytes) values = values.substr(0, kMaxValuesBytes) + "...";
    const ShownStack stack = shows_stacks() ? Shown(*sample.stack) : ShownStack();
    return fmt::format(R"({{"name":{},"duration":{},"at":{}{},"values":{},"stack":{}}})",
                       JsonString(ProbeName(sample.probe)), sample.call.duration_ns,
                       sample.time_ns - std::min(sample.time_ns, FirstTimeNs(header())),
                       JsonThread(*sample.thread), JsonString(values),
                       JsonArray(stack.frames, [](const ShownFrame& frame) {
                         return JsonString(Printable(FunctionOrModule(frame)));
                       }));
  }

  std::vector<Profile::Label> LabelsOf(const Row& row) const {
    const GroupBy& by = options().by;
    std::vector<Profile::Label> labels;
    const auto add = [&](const char* key, const std::string& text) {
      labels.push_back({key, text, JsonString(text)});
    };
    if (by.host) add("host", row.thread->host);
    if (by.comm) add("comm", row.thread->comm);
    if (const std::string pid = std::to_string(row.thread->pid); by.pid)
      labels.push_back({"pid", pid, pid});
    // In a profile the stack shows it.
    if (by.caller && !options().format.is_profile()) add("caller", row.stack->caller);
    for (size_t i = 0; i < by.values.size(); ++i) {
      const std::string& both = (*row.values)[i];
      const size_t end = both.find('\n');
      labels.push_back({by.values[i], both.substr(0, end), both.substr(end + 1)});
    }
    return labels;
  }

  static std::optional<uint64_t> ValueOf(const Row& row, const Weight& weight) {
    if (weight.source == Source::kCount) return row.count;
    if (weight.source == Source::kTime) return row.call.duration_ns;
    if (weight.source == Source::kCounter)
      return row.has_counters ? row.counters[weight.counter] : 0;
    if (!row.has_sum() || !std::isfinite(row.sum.real)) return std::nullopt;
    // The formats have only whole numbers from 0.
    const auto real = static_cast<__int128_t>(std::round(std::clamp(row.sum.real, -1e30, 1e30)));
    return static_cast<uint64_t>(std::clamp<__int128_t>(row.sum.integer + real, 0, UINT64_MAX));
  }

  void AddRow(Row& row) {
    Profile::Row& out = profile_.rows.emplace_back(Profile::Row{row.probe, LabelsOf(row)});
    const std::string& key = row.stack->stack;
    const pb::Probe& probe = profile_.ProbeOf(out);
    if (key.empty())
      out.frames = {NumberOf({.name = probe.function().empty() ? NameOf(probe) : probe.function(),
                              .module = probe.path()})};
    out.is_cut = !key.empty() && key[0] != 0;
    for (size_t at = sizeof(uint32_t); at < key.size(); at += sizeof(uint32_t))
      out.frames.push_back(Load<uint32_t>(&key[at]));
    out.count = row.count;
    out.tail_caller = row.tail_caller;
    for (const Weight& weight : profile_.weights) out.values.push_back(ValueOf(row, weight));
    out.durations = std::move(row.durations);
    out.overhead_ns = OverheadNs(header(), row.call).value_or(0);
  }

  void NoteUnknowns() {
    for (size_t i = 0; i < profile_.weights.size(); ++i) {
      uint64_t unknown = 0;
      for (const Profile::Row& row : profile_.rows) unknown += row.values[i] ? 0 : row.count;
      if (unknown == 0) continue;
      const std::string notice = fmt::format("{} leaves out {}, for whose stacks it is unknown.",
                                             profile_.weights[i].name, Counted(unknown, "sample"));
      if (!options().format.has_one_weight || i == profile_.chosen_weight) OnNotice(notice);
    }
  }

  // Only a whole stack shows which calls lie within which.
  void NoteUnseenNesting() {
    const bool shows_inclusive = options().format.has_one_weight
                                     ? profile_.weights[profile_.chosen_weight].is_inclusive
                                     : options().format.is_profile() && header().has_returns();
    if (!shows_inclusive || profile_.rows.size() < 2 || cut_stacks() == 0U) return;
    OnNotice(
        "without whole stacks, a call within another probed call may count twice in time and "
        "counters. Raise --max-stack.");
  }

  void End(const pb::Summary* summary) override {
    profile_.header = header();
    profile_.weights = WeightsOf(options(), header());
    profile_.chosen_weight = *ChosenWeight(options(), profile_.weights);
    for (Row* row : SortedRows()) AddRow(*row);
    profile_.frames.resize(numbers_.size());
    for (const auto& [frame, number] : numbers_) profile_.frames[number] = frame;
    CountNestedCallsOnce(profile_);
    std::erase_if(profile_.rows, [](const Profile::Row& row) { return row.count == 0; });
    profile_.slowest = SlowestCalls();
    NoteUnseenNesting();
    NoteUnknowns();
    if (summary != nullptr) profile_.summary = *summary;
    profile_.summary_line = SummaryLine(summary);
    profile_.summary_json = JsonSummary(summary, samples(), cut_stacks());
    take_(std::move(profile_));
  }

  std::function<void(Profile)> take_;
  Profile profile_;
  mutable boost::unordered_flat_map<Profile::Frame, uint32_t, FrameHash> numbers_;
};

}  // namespace

std::vector<Weight> WeightsOf(const ViewOptions& options, const pb::Header& header) {
  const bool has_calls = header.has_returns();
  std::vector<Weight> weights{{"calls"}};
  if (has_calls) weights.push_back({"time", Source::kTime, 0, true, true});
  for (int i = 0; i < header.counters_size(); ++i)
    weights.push_back(
        {header.counters(i), Source::kCounter, i, IsClock(header.counters(i)), has_calls});
  if (!options.sum.empty()) weights.push_back({options.sum, Source::kSum});
  return weights;
}

Result<size_t> ChosenWeight(const ViewOptions& options, const std::vector<Weight>& weights) {
  if (options.weight.empty()) return options.sum.empty() ? 0 : weights.size() - 1;
  NearMatches near(options.weight);
  std::string names;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].name == options.weight) return i;
    near.Consider(weights[i].name);
    names += (i > 0 ? ", " : "") + weights[i].name;
  }
  const std::string fix =
      fmt::format("It has {}. Time needs -r, a counter -e, and a value --sum.", names);
  return Error{Printable(fmt::format("this trace has no weight \"{}\". {}", options.weight,
                                     near.Suggestion(fix))),
               kWrongUsage};
}

std::unique_ptr<View> MakeProfileView(const ViewOptions& options, Output& output,
                                      std::function<void(Profile)> take) {
  return std::make_unique<ProfileView>(options, output, std::move(take));
}

}  // namespace pmud
