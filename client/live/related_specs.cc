#include "client/live/related_specs.h"

#include <fnmatch.h>

#include <algorithm>

#include "client/targets/search/spec_search.h"
#include "client/targets/search/spec_shape.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr std::string_view kUsdt = "usdt:";

bool NamesMarker(const PlannedSpec& spec) { return spec.found.where.starts_with(kUsdt); }

// Returns "usdt:PROVIDER:".
std::string ProviderOf(const std::string& where) { return where.substr(0, where.rfind(':') + 1); }

// A name without a FILE is looked for among the target's files, as a probe's is. If that finds
// nothing, it means the file of the first SPEC, which the target may not have loaded yet.
Result<std::vector<FoundSpec>> FindBeside(const FoundSpec& first, const std::string& typed,
                                          FileFinder& finder) {
  if (!LacksFile(typed)) return FindSpecs({typed}, finder);
  if (!finder.FilesOfTargets().empty()) {
    Result<std::vector<FoundSpec>> found = FindSpecs({typed}, finder);
    if (found.ok()) return found;
  }
  return std::vector{FoundSpec{.label = first.label, .where = typed, .files = first.files}};
}

// After a marker, --until may name another of the same file as NAME, PROVIDER:NAME or
// [FILE:]usdt:PROVIDER:NAME. This returns that as a WHERE, or nothing if it names something else.
std::optional<std::string> AsMarkerBeside(const FoundSpec& begin, const std::string& until,
                                          FileFinder& finder) {
  if (until.find(':') == std::string::npos) return ProviderOf(begin.where) + until;
  if (LacksFile(until)) return until.starts_with(kUsdt) ? std::optional(until) : std::nullopt;

  const std::string with_prefix = std::string(kUsdt) + until;
  const bool has_same_provider =
      fnmatch(ProviderOf(begin.where).c_str(), ProviderOf(with_prefix).c_str(), 0) == 0;
  if (has_same_provider && !IsMarkerSpec(until)) return with_prefix;
  const Result<FoundSpec> found = finder.Find(until);
  if (!IsMarkerSpec(until)) {
    const bool may_be_provider =
        Split(until, ':').size() == 2 && until.find('/') == std::string::npos;
    return !found.ok() && may_be_provider ? std::optional(with_prefix) : std::nullopt;
  }
  const bool is_other_file = found.ok() && found->files.front().fd != begin.files.front().fd;
  return is_other_file ? std::nullopt : std::optional(until.substr(until.find(kUsdt)));
}

Result<> AddUntil(const SpecOptions& options, FileFinder& finder, std::vector<PlannedSpec>& specs) {
  const FoundSpec first = specs.front().found;
  std::optional<std::string> marker;
  if (std::ranges::all_of(specs, NamesMarker))
    marker = AsMarkerBeside(first, options.until, finder);
  if (marker && !options.pairs_by_key) {
    // The symbolizer then finds the end for each marker, in that marker's own file.
    for (PlannedSpec& spec : specs) spec.settings.set_until(options.until);
    return Ok{};
  }
  PMUD_ASSIGN(std::vector<FoundSpec> found,
              FindBeside(first, marker.value_or(options.until), finder).Context("--until"));
  if (found.size() > 1) {
    return Fail("--until {} is in both {} and {}. Name one of them, as FILE:WHERE.", options.until,
                found[0].label, found[1].label);
  }
  specs.push_back({.found = std::move(found.front()), .role = PlannedSpec::Role::kUntil});
  return Ok{};
}

}  // namespace

Result<> AddRelatedSpecs(const SpecOptions& options, FileFinder& finder,
                         std::vector<PlannedSpec>& specs) {
  if (specs.empty()) return Ok{};
  if (!options.until.empty()) PMUD_TRY(AddUntil(options, finder, specs));
  for (const std::string& typed : options.under) {
    PMUD_ASSIGN(std::vector<FoundSpec> all,
                FindBeside(specs.front().found, typed, finder).Context("--under"));
    for (FoundSpec& found : all)
      specs.push_back({.found = std::move(found), .role = PlannedSpec::Role::kUnder});
  }
  return Ok{};
}

}  // namespace pmud
