#include "symbolizer/specs/search.h"

#include <algorithm>

#include "common/near_matches.h"
#include "symbolizer/specs/spec_matches.h"

namespace pmud {
namespace {

// Each needs a pass over all of the module's names, and an error mentions only the first.
constexpr int kMaxSearchesForSimilarNames = 4;

bool HasAnyMatch(Module& module, const std::string& where) {
  sym::Match request;
  request.set_where(where);
  request.mutable_wanted()->set_is_optional(true);
  const Result<SpecMatches> found = FindMatches(module, request);
  return found.ok() && (!found->matches.empty() || !found->resolvers.empty());
}

std::vector<std::string> SimilarNames(Module& module, const std::string& where) {
  NearMatches near(where);
  if (where.starts_with(kMarkerPrefix)) {
    for (const Marker& marker : module.markers()) near.Consider(marker.where);
  } else if (!IsGlob(where)) {
    module.functions().OfferNamesTo(near);
    module.inlined_functions().OfferNamesTo(near);
  }
  return near.Nearest();
}

}  // namespace

sym::Findings SearchModule(Module& module, const sym::Search& search) {
  sym::Findings findings;
  int absent = 0;
  for (const std::string& where : search.wheres()) {
    sym::Findings::Finding& finding = *findings.add_findings();
    const std::vector<Function> functions = module.functions().FindExact(where);
    finding.set_is_exported(std::ranges::any_of(
        functions, [](const Function& function) { return function.symbol->is_exported; }));
    finding.set_is_found(!functions.empty() ||
                         (search.is_thorough() && HasAnyMatch(module, where)));
    if (finding.is_found() || !search.is_thorough()) continue;

    ++absent;
    if (absent > kMaxSearchesForSimilarNames) continue;
    for (std::string& name : SimilarNames(module, where))
      finding.add_similar_names(std::move(name));
  }
  return findings;
}

}  // namespace pmud
