#include "symbolizer/specs/resolve.h"

#include <algorithm>
#include <set>

#include "common/limits.h"
#include "symbolizer/dwarf/signature.h"
#include "symbolizer/specs/cheaper_site.h"
#include "symbolizer/specs/go_wrappers.h"
#include "symbolizer/specs/match_notices.h"
#include "symbolizer/specs/match_site.h"
#include "symbolizer/specs/spec_matches.h"
#include "symbolizer/specs/wanted.h"

namespace pmud {
namespace {

using Kind = SpecMatch::Kind;

// Matches with the same key are one site. All names of one function are one site, but inlined
// copies of different functions are not, even if they begin at the same instruction.
struct SiteKey {
  Address address;
  std::string_view name;

  explicit SiteKey(const SpecMatch& match) : address(match.address) {
    if (match.kind != Kind::kFunction) name = match.name;
  }
  auto operator<=>(const SiteKey&) const = default;
};

// Chooses the match's instruction and, for a marker that is traced with -r, adds its ends to
// `site`.
Result<EntrySite> PlanWithEnds(Module& module, const sym::Wanted& wanted, const SpecMatch& match,
                               sym::Site& site) {
  PMUD_ASSIGN(const EntrySite entry, PlanSite(module, wanted, match));
  if (EndsAtReturn(wanted) && match.marker != nullptr)
    PMUD_TRY(AddEndMarkers(module, wanted, match, site));
  return entry;
}

// Debug info that exists and was not read has a notice of its own.
bool HasNoDebugInfo(Module& module) {
  return module.debug_info().dwarf() == nullptr && module.debug_info().Unread().empty();
}

// A match that cannot be probed is only noted. An error fails the whole SPEC.
Result<> AddSite(Module& module, const sym::Wanted& wanted, const ValueCompiler& compiler,
                 const SpecMatch& match, MatchNotices& notices, sym::Sites& sites) {
  sym::Site site;
  const Result<EntrySite> entry = PlanWithEnds(module, wanted, match, site);
  if (!entry.ok()) {
    notices.NoteRefused(match, entry.error());
    return Ok{};
  }
  notices.NoteProbed(match, *entry);
  PMUD_TRY(AddValues(module, compiler, match, *entry, site).Context(match.shown_name()));
  const EntrySite probed = MoveToCheaperSite(module, wanted, match, *entry, site);
  DescribeSite(module, match, probed, site);
  if (wanted.explains()) {
    ExplainSite(module, match, probed, site);
    if (match.kind == Kind::kFunction && HasNoDebugInfo(module))
      site.add_remarks("there is no debug info, so any calls that were inlined are missed");
  }
  *sites.add_sites() = std::move(site);
  return Ok{};
}

// Matches of one name keep their order.
std::vector<const SpecMatch*> SortByName(const std::vector<SpecMatch>& matches) {
  struct Named {
    std::string_view name;
    const SpecMatch* match;

    auto operator<=>(const Named&) const = default;
  };
  std::vector<Named> named;
  named.reserve(matches.size());
  for (const SpecMatch& match : matches) named.push_back({match.shown_name(), &match});
  std::sort(named.begin(), named.end());
  std::vector<const SpecMatch*> sorted;
  sorted.reserve(named.size());
  for (const Named& entry : named) sorted.push_back(entry.match);
  return sorted;
}

void AppendWithNul(std::string& list, std::string_view text) {
  list.append(text);
  list.push_back('\0');
}

// Returns nothing for a match that is no function.
std::string DeclarationOf(Module& module, const SpecMatch& match) {
  if (match.kind == Kind::kInlined) return SignatureOf(match.view.scopes.back());
  if (match.kind != Kind::kFunction) return {};
  std::vector<Dwarf_Die> scopes = module.debug_info().ScopesAround(match.address);
  if (!scopes.empty() && DescribesParameters(scopes.front())) return SignatureOf(scopes.front());
  // A mangled name has the types, though not the names.
  if (match.symbol != nullptr) {
    std::string mangled_types = ToSourceName(match.symbol->name).signature;
    if (!mangled_types.empty()) return mangled_types;
  }
  return "no debug info has its parameters";
}

// The declaration, and then the first thing that `explain` would remark on.
std::string DetailsOf(Module& module, const SpecMatch& match, const sym::Site& site) {
  std::string details = DeclarationOf(module, match);
  if (site.remarks().empty()) return details;
  return details.empty() ? site.remarks(0) : details + "; " + site.remarks(0);
}

// Adds the match to a listing, or says why it cannot be probed.
Result<> AddToListing(Module& module, const sym::Wanted& wanted, const SpecMatch& match,
                      sym::Sites& listing) {
  // Choosing the best site takes far longer than seeing that there is one.
  const bool needs_no_plan = !wanted.explains() && match.kind == Kind::kFunction &&
                             match.refusal.empty() && module.planner().HasSafeEntry(match.function);
  if (!needs_no_plan) {
    PMUD_ASSIGN(const EntrySite entry, PlanSite(module, wanted, match));
    if (wanted.explains()) {
      sym::Site site;
      const EntrySite probed = MoveToCheaperSite(module, wanted, match, entry, site);
      DescribeSite(module, match, probed, site);
      ExplainSite(module, match, probed, site);
      AppendWithNul(*listing.mutable_details(), DetailsOf(module, match, site));
    }
  }
  AppendWithNul(*listing.mutable_names(), match.shown_name());
  return Ok{};
}

// Fails with the first refusal if nothing can be probed.
Result<sym::Sites> WithNotices(const SpecMatches& found, const MatchNotices& notices,
                               sym::Sites sites) {
  if (sites.sites().empty() && sites.names().empty()) return Error{notices.first_refusal()};
  sites.mutable_notices()->Add(found.notices.begin(), found.notices.end());
  notices.AddNoticesTo(sites, /*is_listing=*/sites.sites().empty());
  return sites;
}

sym::Sites AskForResolvers(const SpecMatches& found) {
  sym::Sites sites;
  sites.mutable_resolvers()->Add(found.resolvers.begin(), found.resolvers.end());
  return sites;
}

}  // namespace

Result<sym::Sites> ResolveSites(Module& module, const sym::Match& request) {
  const sym::Wanted& wanted = request.wanted();
  PMUD_ASSIGN(const ValueCompiler compiler, ValueCompiler::For(wanted));
  PMUD_ASSIGN(SpecMatches found, FindMatches(module, request));
  if (!found.resolvers.empty()) return AskForResolvers(found);
  DropGoWrappers(module, /*probes_copies=*/!EndsAtReturn(wanted), found.matches);
  sym::Sites sites;
  sites.set_import(found.import);
  if (found.matches.empty()) return sites;

  MatchNotices notices(module, request);
  std::set<SiteKey> taken;
  for (const SpecMatch& match : found.matches) {
    const bool is_new = taken.emplace(match).second;
    if (!is_new) continue;
    // One site over the limit is enough for the daemon to refuse the request.
    if (static_cast<size_t>(sites.sites_size()) > kMaxProbes) break;
    PMUD_TRY(AddSite(module, wanted, compiler, match, notices, sites));
  }
  for (std::string& notice : module.debug_info().UnreadNotices(request.label()))
    sites.add_notices(std::move(notice));
  return WithNotices(found, notices, std::move(sites));
}

Result<sym::Sites> ListSites(Module& module, const sym::Match& request) {
  // A shell's completion asks the same question at each key.
  CachedListing& cached = module.last_listing();
  const std::string question =
      fmt::format("{} {} {}", request.wanted().explains(), request.label(), request.where());
  if (question == cached.question) return cached.answer;

  PMUD_ASSIGN(SpecMatches found, FindMatches(module, request));
  if (!found.resolvers.empty()) return AskForResolvers(found);
  if (!found.import.empty()) {
    return Fail(
        "{} calls \"{}\" but does not define it. pmuclient explain names the library that does.",
        request.label(), request.where());
  }
  found.notices.clear();  // They are about what a probe would count.

  sym::Sites listing;
  MatchNotices notices(module, request);
  std::string_view last_listed;
  for (const SpecMatch* match : SortByName(found.matches)) {
    if (match->shown_name() == last_listed) continue;
    const Result<> added = AddToListing(module, request.wanted(), *match, listing);
    if (!added.ok()) {
      notices.NoteRefused(*match, added.error());
      continue;
    }
    notices.NoteListed(*match);
    last_listed = match->shown_name();
  }
  PMUD_ASSIGN(cached.answer, WithNotices(found, notices, std::move(listing)));
  cached.question = question;
  return cached.answer;
}

}  // namespace pmud
