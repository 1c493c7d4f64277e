#include "daemon/plan/pair_plan.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/text.h"
#include "expr/expression.h"
#include "trace/model.h"

namespace pmud {
namespace {

// All the probes of such a trace have the same ends.
constexpr uint32_t kOnlyPair = 1;

Result<> CheckKeyedRequest(const pb::TraceRequest& request) {
  if (!request.has_until()) return Fail("--key pairs two SPECs. Name the second with --until.");
  if (!request.events().empty())
    return Fail("counters belong to one thread, and --key pairs across threads. Leave out -e.");
  if (request.has_why())
    return Fail("--why follows one thread, and --key pairs across threads. Leave one out.");
  if (!request.under().empty())
    return Fail("--under is about one thread, and --key pairs across threads. Leave one out.");
  if (request.max_rate() > 0)
    return Fail("--max-rate may remove one half of each pair of --key. Use --sample instead.");
  return Ok{};
}

// Two probes on one instruction run in no certain order.
Result<> CheckSidesAreApart(const TracePlan& plan, uint32_t first_end) {
  const std::vector<ProbeSite>& sites = plan.instrumentation.sites;
  std::set<FileAndOffset> begins;
  for (uint32_t probe = 0; probe < first_end; ++probe) begins.insert(NamedLocationOf(sites[probe]));
  for (uint32_t probe = first_end; probe < plan.probes.size(); ++probe) {
    if (!begins.contains(NamedLocationOf(sites[probe]))) continue;
    return Fail("{} would both begin and end pairs, which --key cannot do. Choose another --until.",
                plan.ProbeName(probe));
  }
  return Ok{};
}

// A key that is a number never equals one that is text.
Result<> CheckKeysAreAlike(const TracePlan& plan) {
  const pb::Probe* first = nullptr;
  for (const pb::Probe& probe : plan.header.probes()) {
    if (probe.fields().empty()) return Fail("{} has no value for the key", NameOf(probe));
    if (!probe.fields(0).missing().empty()) continue;
    if (first == nullptr) first = &probe;
    if (IsBlob(probe.fields(0)) == IsBlob(first->fields(0))) continue;
    const bool is_text_here = IsBlob(probe.fields(0));
    return Error{Printable(fmt::format(
                     "the key is text at {} and a number at {}, so the two never match. Give "
                     "--key and --until-key the same TYPE, as in arg0:u64 or arg0:str.",
                     NameOf(is_text_here ? probe : *first), NameOf(is_text_here ? *first : probe))),
                 kWrongUsage};
  }
  return Ok{};
}

// The key may be unknown at some copies of a function, but not at all the sites of one side.
Result<> CheckKeyIsKnown(const TracePlan& plan, uint32_t first, uint32_t end) {
  for (uint32_t probe = first; probe < end; ++probe) {
    if (plan.header.probes(static_cast<int>(probe)).fields(0).missing().empty()) return Ok{};
  }
  const pb::Probe& probe = plan.header.probes(static_cast<int>(first));
  return Fail("the key {} is unknown at {}: {}. Choose another key.", probe.fields(0).name(),
              NameOf(probe), probe.fields(0).missing());
}

}  // namespace

Result<> CheckPairsAndUnder(const pb::TraceRequest& request) {
  if (request.has_until() && !request.returns())
    return Fail("--until makes samples that have a duration. Ask for returns.");
  if (!request.until_key().empty() && !PairsByKey(request))
    return Fail("--until-key is for the second SPEC. Give the first its key with --key.");
  if (!request.under().empty() && request.max_rate() > 0)
    return Fail("--max-rate may remove a probe that --under needs. Use --sample instead.");
  return PairsByKey(request) ? CheckKeyedRequest(request) : Ok{};
}

Result<> CheckKeyHasMeaning(const std::string& key, bool is_end, const sym::Sites& sites) {
  if (key.empty() || sites.sites().empty()) return Ok{};
  std::string_view message;
  for (const sym::Site& site : sites.sites()) {
    const auto error = std::ranges::find(site.errors(), key, &sym::ExpressionError::expression);
    if (error == site.errors().end()) return Ok{};
    message = error->message();
  }
  return Error{fmt::format("{} at {}: {}", is_end ? "the key, which --until-key can set," : "--key",
                           Printable(sites.sites().rbegin()->function()), message),
               kWrongUsage};
}

Result<std::vector<ProbeSite>> PairInThread(const std::vector<FoundSite>& ends, TracePlan& plan) {
  std::vector<ProbeSite>& begins = plan.instrumentation.sites;
  // The value is the probe that begins a pair there, if any does.
  std::map<FileAndOffset, std::optional<uint32_t>> taken;
  for (uint32_t probe = 0; probe < begins.size(); ++probe) {
    begins[probe].action.marker_pair = kOnlyPair;
    taken.try_emplace(NamedLocationOf(begins[probe]), probe);
  }
  std::vector<ProbeSite> added;
  for (const FoundSite& found : ends) {
    ProbeSite end = SiteFor(*found.file, found.site);
    end.action.exit = PMUD_EXIT_MARKER;
    end.action.marker_pair = kOnlyPair;
    const auto [known, is_new] = taken.try_emplace(NamedLocationOf(end));
    if (is_new) added.push_back(end);
    if (!known->second) continue;

    const uint32_t probe = *known->second;
    const bool are_functions =
        found.site.kind() == sym::Site::KIND_FUNCTION && !plan.probes[probe].is_inside;
    const pb::Probe& begin = plan.header.probes(static_cast<int>(probe));
    const bool have_one_name =
        begin.function() == found.site.function() && begin.where() == found.site.where();
    if (!are_functions && !have_one_name) {
      return Fail(
          "{0} and {1} are at one instruction, so neither comes first. Choose a later --until.",
          NameOf(begin), begin.until());
    }
    // One site does both, so that it is sure to end a pair before it begins the next.
    begins[probe].action.exit = PMUD_EXIT_MARKER;
  }

  const auto differs = [&](const ProbeSite& site) {
    return site.action.is_go != begins.front().action.is_go;
  };
  if (std::ranges::any_of(begins, differs) || std::ranges::any_of(added, differs)) {
    return Fail(
        "Go code is paired within a goroutine and other code within a thread, so --until cannot "
        "pair the two. Add --key.");
  }
  return added;
}

Result<> PairByKey(const pb::TraceRequest& request, uint32_t first_end, TracePlan& plan) {
  const uint32_t probe_count = plan.probes.size();
  PMUD_TRY(CheckSidesAreApart(plan, first_end));
  PMUD_TRY(CheckKeysAreAlike(plan));
  PMUD_TRY(CheckKeyIsKnown(plan, 0, first_end));
  PMUD_TRY(CheckKeyIsKnown(plan, first_end, probe_count));
  for (size_t end = first_end; end < plan.explanations.size(); ++end)
    plan.explanations[end].set_returns("none: it ends the pairs");
  plan.header.set_pairs_by_key(true);
  plan.keyed = {.first_end = first_end,
                .sample_every = request.sample_every(),
                .slower_than_ns = request.slower_than_ns()};
  return Ok{};
}

}  // namespace pmud
