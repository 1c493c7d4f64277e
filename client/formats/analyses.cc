#include "client/formats/analyses.h"

#include <algorithm>
#include <array>

#include "client/leaks/leaks_view.h"
#include "client/locks/locks_view.h"
#include "client/views/profile/profile_formats.h"
#include "expr/expression.h"

namespace pmud {
namespace {

struct Analysis {
  std::string_view subject;
  std::vector<Weight> (*weights)();
  std::unique_ptr<View> (*make_view)(const ViewOptions&, Output&, ProfileWriter);
};

constexpr auto kAnalyses = std::to_array<Analysis>({
    {kLeaksSubject, WeightsOfLeaks, MakeLeaksView},
    {kLocksSubject, WeightsOfLocks, MakeLocksView},
});

const Analysis* AnalysisNamed(std::string_view subject) {
  const auto* found = std::ranges::find(kAnalyses, subject, &Analysis::subject);
  return found != kAnalyses.end() ? found : nullptr;
}

struct ProfileFormat {
  std::string_view name;
  void (*write)(const Profile&, Output&);
};

constexpr auto kProfileFormats = std::to_array<ProfileFormat>({
    {"folded", [](const Profile& profile, Output& out) { WriteFolded(profile, nullptr, out); }},
    {"flamegraph",
     [](const Profile& profile, Output& out) { WriteFlameGraph(profile, nullptr, out); }},
    {"pprof", WritePprof},
});

const ProfileFormat* ProfileFormatOf(const Format& format) {
  const auto* found = std::ranges::find(kProfileFormats, format.name, &ProfileFormat::name);
  return found != kProfileFormats.end() ? found : nullptr;
}

// Returns null if there is none.
const char* OptionThatNoAnalysisObeys(const ViewOptions& options) {
  if (options.has_keys) return "--by";
  if (!options.sum.empty()) return "--sum";
  if (options.slowest != 0 && options.slowest != options.format.default_slowest) return "--slowest";
  if (options.max_samples) return "-n";
  if (options.interval_ns > 0) return "--interval";
  if (options.time_of_day) return "--time-of-day";
  if (!options.dump_folder.empty()) return "--dump";
  return nullptr;
}

}  // namespace

bool IsAnalysis(std::string_view subject) { return AnalysisNamed(subject) != nullptr; }

Result<> CheckAnalysisView(std::string_view subject, const ViewOptions& options) {
  const auto refuse = [subject](std::string_view what) {
    return Error{fmt::format("a trace of pmuclient {} {}", subject, what), kWrongUsage};
  };
  const Format& format = options.format;
  if (!format.is_text() && !format.is_json() && ProfileFormatOf(format) == nullptr)
    return refuse("is shown as text, json, folded, flamegraph or pprof. Choose one with --format.");
  if (const char* option = OptionThatNoAnalysisObeys(options))
    return refuse(fmt::format("has no use for {}. Leave it out.", option));
  if (options.max_stack == 0U) return refuse("is shown by stack. Raise --max-stack.");
  PMUD_TRY(ChosenAnalysisWeight(options, AnalysisNamed(subject)->weights()));
  return Ok{};
}

std::unique_ptr<View> MakeAnalysisView(std::string_view subject, const ViewOptions& options,
                                       Output& output) {
  ProfileWriter write_profile;
  if (const ProfileFormat* format = ProfileFormatOf(options.format))
    write_profile = [format, &output](const Profile& profile) { format->write(profile, output); };
  return AnalysisNamed(subject)->make_view(options, output, std::move(write_profile));
}

}  // namespace pmud
