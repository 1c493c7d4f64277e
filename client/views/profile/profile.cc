#include "client/views/profile/profile.h"

#include <algorithm>
#include <cmath>

#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/text_parts.h"
#include "client/views/parts/value_text.h"
#include "client/views/profile/nested_calls.h"
#include "client/views/profile/timeline/timeline_recorder.h"
#include "client/views/profile/wall_time.h"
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

// Profile formats have only whole numbers from 0 up, so a sum is rounded and clamped.
std::optional<uint64_t> SumAsWeight(const SampleTotals& totals) {
  if (!totals.has_finite_sum()) return std::nullopt;
  const auto real = static_cast<__int128_t>(std::round(std::clamp(totals.sum.real, -1e30, 1e30)));
  return static_cast<uint64_t>(std::clamp<__int128_t>(totals.sum.integer + real, 0, UINT64_MAX));
}

std::optional<uint64_t> ValueOfWeight(const SampleTotals& totals, const Weight& weight) {
  if (weight.source == Source::kCount) return totals.count;
  if (weight.source == Source::kTime || weight.source == Source::kWall)
    return totals.call.duration_ns;
  if (weight.source == Source::kSum) return SumAsWeight(totals);
  if (!totals.has_counters) return 0;  // No call returned, so nothing was counted.
  return totals.CompleteCounters()[weight.counter];
}

// TotalsView adds the samples up, and keeps each row's stack and values as strings. This view does
// not print those strings. It packs into them what the profile needs, and unpacks them at the end.
class ProfileView final : public TotalsView {
 public:
  ProfileView(const ViewOptions& options, Output& output, std::function<void(Profile)> take)
      : TotalsView(options, output), take_(std::move(take)), timeline_(options) {}

  void OnNotice(std::string_view notice) override {
    TotalsView::OnNotice(notice);
    if (profile_.notices.size() < kMaxNotices) profile_.notices.emplace_back(notice);
  }

  // A call that a replay leaves out may still link two others in a chain of tail calls.
  void OnPassedOver(const Sample& sample) override {
    if (sample.call.tail_caller && keeps_tail_callers()) RowOf(sample);
  }

  void Tick(const TickReport& tick) override { timeline_.Tick(tick.time_ns); }

 private:
  bool keeps_tail_callers() const override { return shows_stacks(); }

  void OnAdded(const Row& row, const Sample& sample) override {
    if (options().format.has_timeline) timeline_.Add(header(), &row, sample);
  }

  // Returns the index that the frame will have in Profile::frames.
  uint32_t NumberOf(Profile::Frame frame) const {
    return numbers_.try_emplace(std::move(frame), numbers_.size()).first->second;
  }

  // Packs 32-bit numbers: first whether the stack is cut, and then the number of each frame.
  std::string RenderStack(const ShownStack& stack) const override {
    if (stack.frames.empty()) return {};
    std::string key;
    AppendBytes(key, static_cast<uint32_t>(!stack.is_complete()));
    for (const ShownFrame& shown : stack.frames) {
      const Frame& frame = shown.frame;
      const uint32_t number =
          NumberOf({.name = FunctionOrModule(shown),
                    .file = std::string(shown.location.file),
                    .line = shown.location.line,
                    .module = std::string(frame.is_python() ? kPythonModule : frame.module),
                    .build_id = std::string(frame.build_id),
                    .address = frame.address,
                    .is_inlined = shown.is_inlined});
      AppendBytes(key, number);
    }
    return key;
  }

  void UnpackStack(const std::string& key, Profile::Row& row) const {
    if (key.empty()) {
      const pb::Probe& probe = profile_.ProbeOf(row);
      const std::string name = probe.function().empty() ? NameOf(probe) : probe.function();
      row.frames = {NumberOf({.name = name, .module = probe.path()})};
      return;
    }
    row.is_cut = Load<uint32_t>(key.data()) != 0;
    for (size_t at = sizeof(uint32_t); at < key.size(); at += sizeof(uint32_t))
      row.frames.push_back(Load<uint32_t>(&key[at]));
  }

  // Packs the text and the JSON. A line end can separate them, because both escape their own.
  std::string RenderValue(const pb::Field& field, const Value& value) const override {
    return ValueText(field, value) + '\n' + JsonValue(field, value);
  }

  std::string RenderCall(const Sample& sample) override {
    constexpr size_t kMaxValuesBytes = 400;
    std::string values;
    AppendValuesText(header().probes(static_cast<int>(sample.probe)), sample, values);
    if (values.size() > kMaxValuesBytes) values = values.substr(0, kMaxValuesBytes) + "...";
    const ShownStack stack = shows_stacks() ? Shown(*sample.stack) : ShownStack();
    const uint64_t since_start_ns =
        sample.time_ns - std::min(sample.time_ns, FirstTimeNs(header()));

    JsonBuilder json;
    json.BeginObject();
    json.Key("name").TextOrNull(ProbeName(sample.probe));
    json.Key("duration").Number(sample.call.duration_ns);
    json.Key("at").Number(since_start_ns);
    json.Members(JsonThread(*sample.thread));
    json.Key("values").TextOrNull(values);
    json.Members(JsonWhy(sample));
    json.Key("stack").BeginArray();
    for (const ShownFrame& frame : stack.frames)
      json.TextOrNull(Printable(FunctionOrModule(frame)));
    json.EndArray();
    return json.EndObject().Json();
  }

  std::vector<Profile::Label> LabelsOf(const Row& row) const {
    const GroupBy& by = options().by;
    std::vector<Profile::Label> labels;
    for (const Label& label : ThreadLabelsOf(row))
      labels.push_back({label.key, label.text, label.json});
    // A format that shows stacks shows the caller anyway.
    if (by.caller && !options().format.is_profile())
      labels.push_back({"caller", row.stack->caller, JsonString(row.stack->caller)});
    for (size_t i = 0; i < by.values.size(); ++i) {
      const std::string& both = (*row.values)[i];
      const size_t end = both.find('\n');
      labels.push_back({by.values[i], both.substr(0, end), both.substr(end + 1)});
    }
    return labels;
  }

  void AddRow(Row& row) {
    Profile::Row& out = profile_.rows.emplace_back();
    out.probe = row.probe;
    out.labels = LabelsOf(row);
    UnpackStack(row.stack->stack, out);
    out.count = row.totals.count;
    out.tail_caller = row.tail_caller;
    out.timeline_row = timeline_.NumberOf(&row);
    for (const Weight& weight : profile_.weights)
      out.values.push_back(ValueOfWeight(row.totals, weight));
    out.durations = std::move(row.totals.durations);
    out.overhead_ns = OverheadNs(header(), row.totals.call, out.durations.count()).value_or(0);
  }

  void ListFrames() {
    profile_.frames.resize(numbers_.size());
    for (const auto& [frame, number] : numbers_) profile_.frames[number] = frame;
  }

  std::optional<size_t> ShownWallWeight() const {
    const auto wall = std::ranges::find(profile_.weights, Source::kWall, &Weight::source);
    const size_t index = wall - profile_.weights.begin();
    if (wall == profile_.weights.end() || !options().format.is_profile()) return std::nullopt;
    if (options().format.has_one_weight && index != profile_.chosen_weight) return std::nullopt;
    return index;
  }

  void AddWallTime(const std::vector<Row*>& rows, size_t weight) {
    std::vector<Why> whys;
    whys.reserve(rows.size());
    for (const Row* row : rows) whys.push_back(row->why ? row->why->returned.Total() : Why());
    WallTime wall(profile_, weight, std::move(whys));
    wall.CountNestedCallsOnce();

    const WhyStacks stacks(options(), header());
    const auto set_stack = [&](const Stack* stack, Profile::Row& row) {
      const std::string key = RenderStack(stacks.Shown(stack));
      if (key.empty()) return;
      row.frames.clear();
      UnpackStack(key, row);
    };
    wall.AddRows({set_stack, [this](std::string name) { return NumberOf({std::move(name)}); }});
    ListFrames();
  }

  void NoteUnknowns() {
    for (size_t i = 0; i < profile_.weights.size(); ++i) {
      const bool is_shown = !options().format.has_one_weight || i == profile_.chosen_weight;
      if (!is_shown) continue;
      uint64_t unknown = 0;
      for (const Profile::Row& row : profile_.rows) {
        if (!row.values[i]) unknown += row.count;
      }
      if (unknown == 0) continue;
      OnNotice(fmt::format("{} leaves out {}, for whose stacks it is unknown.",
                           profile_.weights[i].name, Counted(unknown, "sample")));
    }
  }

  bool ShowsInclusiveWeight() const {
    if (options().format.has_one_weight)
      return profile_.weights[profile_.chosen_weight].is_inclusive;
    return options().format.is_profile() && header().has_returns();
  }

  // Only a whole stack shows which calls lie inside which.
  void NoteUnseenNesting() {
    const bool all_stacks_are_whole = cut_stacks() == 0U;
    if (!ShowsInclusiveWeight() || profile_.rows.size() < 2 || all_stacks_are_whole) return;
    OnNotice(
        "without whole stacks, a call within another probed call may count twice in time and "
        "counters. Raise --max-stack.");
  }

  void End(const pb::Summary* summary) override {
    profile_.header = header();
    profile_.weights = WeightsOf(options(), header());
    profile_.chosen_weight = *ChosenWeight(options(), profile_.weights);
    const std::vector<Row*> rows = SortedRows();
    for (Row* row : rows) AddRow(*row);
    ListFrames();
    profile_.timeline = timeline_.Finish(header(), summary);
    profile_.time_of_day = options().time_of_day;
    if (const std::optional<size_t> wall = ShownWallWeight()) {
      AddWallTime(rows, *wall);
    } else {
      CountNestedCallsOnce(profile_);
    }
    const auto has_no_call = [](const Profile::Row& row) {
      return row.count == 0 && !row.is_inside_call;
    };
    std::erase_if(profile_.rows, has_no_call);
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
  TimelineRecorder timeline_;
  mutable boost::unordered_flat_map<Profile::Frame, uint32_t, FrameHash> numbers_;
};

}  // namespace

std::vector<Weight> WeightsOf(const ViewOptions& options, const pb::Header& header) {
  const bool has_calls = header.has_returns();
  std::vector<Weight> weights{{.name = "calls", .source = Source::kCount}};
  if (has_calls)
    weights.push_back(
        {.name = "time", .source = Source::kTime, .is_time = true, .is_inclusive = true});
  if (header.has_why())
    weights.push_back(
        {.name = "wall", .source = Source::kWall, .is_time = true, .is_inclusive = true});
  for (int i = 0; i < header.counters_size(); ++i) {
    weights.push_back({.name = header.counters(i),
                       .source = Source::kCounter,
                       .counter = i,
                       .is_time = IsClock(header.counters(i)),
                       .is_inclusive = has_calls});
  }
  if (!options.sum.empty()) weights.push_back({.name = options.sum, .source = Source::kSum});
  return weights;
}

Result<size_t> ChosenWeight(const ViewOptions& options, const std::vector<Weight>& weights) {
  // The default is the sum, which comes last, if there is one. Then come wall time and the count.
  if (options.weight.empty()) {
    if (!options.sum.empty()) return weights.size() - 1;
    const auto wall = std::ranges::find(weights, Source::kWall, &Weight::source);
    return wall == weights.end() ? size_t{0} : static_cast<size_t>(wall - weights.begin());
  }
  NearMatches near(options.weight);
  std::string names;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].name == options.weight) return i;
    near.Consider(weights[i].name);
    if (i > 0) names += ", ";
    names += weights[i].name;
  }
  const std::string fix =
      fmt::format("It has {}. Time needs -r, wall --why, a counter -e, and a value --sum.", names);
  return Error{Printable(fmt::format("this trace has no weight \"{}\". {}", options.weight,
                                     near.Suggestion(fix))),
               kWrongUsage};
}

std::unique_ptr<View> MakeProfileView(const ViewOptions& options, Output& output,
                                      std::function<void(Profile)> take) {
  return std::make_unique<ProfileView>(options, output, std::move(take));
}

}  // namespace pmud
