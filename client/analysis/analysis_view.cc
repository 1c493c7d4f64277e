#include "client/analysis/analysis_view.h"

#include <algorithm>

#include "client/views/parts/json_parts.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

constexpr size_t kMaxKeptNotices = 100;
constexpr size_t kDefaultTextRows = 10;

Profile::Frame ProfileFrameOf(const ShownFrame& shown) {
  return {.name = FunctionOrModule(shown),
          .file = std::string(shown.location.file),
          .line = shown.location.line,
          .module = std::string(shown.frame.module),
          .build_id = std::string(shown.frame.build_id),
          .address = shown.frame.address,
          .is_inlined = shown.is_inlined};
}

// Gives each frame of the kept stacks its index in a profile.
class ProfileFrames {
 public:
  explicit ProfileFrames(Profile& profile) : frames_(profile.frames) {}

  uint32_t IndexOf(const ShownFrame& shown) {
    const auto [known, is_new] = indexes_.try_emplace(&shown.location, frames_.size());
    if (is_new) frames_.push_back(ProfileFrameOf(shown));
    return known->second;
  }

 private:
  std::vector<Profile::Frame>& frames_;
  boost::unordered_flat_map<const Location*, uint32_t> indexes_;
};

// A stack begins in its probe's function, unless that has another name too.
uint32_t ProbeOfStack(const pb::Header& header, const ShownStack& stack) {
  for (int probe = 0; probe < header.probes_size() && !stack.frames.empty(); ++probe) {
    const ShownFrame& first = stack.frames.front();
    const pb::Probe& own = header.probes(probe);
    if (own.function() == first.location.function && own.path() == first.frame.module) return probe;
  }
  return 0;
}

}  // namespace

std::optional<size_t> IndexOfNumber(const pb::Probe& probe, std::string_view name) {
  for (int i = 0; i < probe.fields_size(); ++i) {
    if (probe.fields(i).name() == name && !IsBlob(probe.fields(i))) return i;
  }
  return std::nullopt;
}

Result<size_t> ChosenAnalysisWeight(const ViewOptions& options,
                                    const std::vector<Weight>& weights) {
  if (options.weight.empty()) return weights.size() - 1;
  const auto named = std::ranges::find(weights, options.weight, &Weight::name);
  if (named != weights.end()) return static_cast<size_t>(named - weights.begin());
  return Error{fmt::format("this trace has no weight \"{}\". It has {} and {}.",
                           Printable(options.weight), weights.front().name, weights.back().name),
               kWrongUsage};
}

void AnalysisView::Begin() {
  const uint32_t max_frames = options().max_stack.value_or(header().max_stack());
  stacks_.KeepOnly(max_frames, hidden_frames());
  Prepare();
}

void AnalysisView::OnNotice(std::string_view notice) {
  View::OnNotice(notice);
  if (notices_.size() < kMaxKeptNotices) notices_.emplace_back(notice);
}

size_t AnalysisView::RowsToShow(size_t rows) const {
  if (options().top_rows > 0) return std::min<size_t>(rows, options().top_rows);
  return options().format.is_text() ? std::min(rows, kDefaultTextRows) : rows;
}

std::string AnalysisView::LastLine(const pb::Summary* summary) const {
  return SummaryText(summary, samples(), cut_stacks_, /*needs_each_hit=*/true);
}

Profile AnalysisView::MakeProfile(const pb::Summary* summary) {
  Profile profile;
  profile.header = header();
  profile.weights = weights();
  profile.chosen_weight = *ChosenAnalysisWeight(options(), profile.weights);
  ProfileFrames frames(profile);
  for (WeighedStack& weighed : WeighStacks()) {
    const ShownStack stack = Kept(weighed.stack);
    Profile::Row& row = profile.rows.emplace_back();
    row.probe = ProbeOfStack(header(), stack);
    row.labels = std::move(weighed.labels);
    for (const ShownFrame& shown : stack.frames) row.frames.push_back(frames.IndexOf(shown));
    row.is_cut = !stack.is_complete() || stack.frames.empty();
    row.count = weighed.values.front();
    row.values.assign(weighed.values.begin(), weighed.values.end());
    row.self = std::move(weighed.values);
  }
  profile.notices = notices_;
  if (summary != nullptr) profile.summary = *summary;
  profile.summary_line = Headline() + ' ' + LastLine(summary);
  return profile;
}

void AnalysisView::End(const pb::Summary* summary) {
  Conclude(summary);
  if (write_profile_) {
    const Profile profile = MakeProfile(summary);
    write_profile_(profile);
    Say(profile.summary_line);
  } else if (options().format.is_json()) {
    const std::string members = WriteJson();
    std::string line = JsonSummary(summary, samples(), cut_stacks_);
    line.insert(line.rfind('}'), members);
    output().Write(line);
  } else {
    WriteText();
    output().Write('\n' + LastLine(summary) + '\n');
  }
}

}  // namespace pmud
