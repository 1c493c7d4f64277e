#include "symbolizer/specs/resolve.h"

#include <algorithm>
#include <set>

#include "common/limits.h"
#include "common/text.h"
#include "symbolizer/specs/match_notices.h"
#include "symbolizer/specs/go_wrappers.h"
#include "symbolizer/specs/spec_matches.h"
#include "symbolizer/values/compiler.h"

namespace pmud {
namespace {

using Kind = Place::Kind;

// These keep their return address for later, or find their caller by it.
bool ReadsItsReturnAddress(Module& module, Address function) {
  const std::set<std::string_view> names{"setjmp",     "_setjmp",     "sigsetjmp", "__sigsetjmp",
                                         "getcontext", "swapcontext", "dlopen",    "dlmopen",
                                         "dlsym",      "dlvsym",      "mcount",    "__fentry__"};
  return std::ranges::any_of(module.symbols().SymbolsAt(function),
                             [&](const Symbol& symbol) { return names.contains(symbol.name); });
}

Result<EntrySite> PlanFunction(Module& module, const sym::Wanted& wanted, const Place& place) {
  using Calls = SitePlanner::Calls;
  const Calls calls = wanted.spares_calls() ? Calls::kAreSpared : Calls::kMayBeProbed;
  PMUD_ASSIGN(EntrySite site, module.planner().Plan(place.function, calls));
  if (!wanted.uretprobe()) return site;
  if (module.planner().is_go())
    return Fail("a uretprobe would crash a Go program. Leave out --uretprobe.");
  if (ReadsItsReturnAddress(module, place.address))
    return Fail("it uses its return address, which a uretprobe replaces. Use -r instead.");
  if (site.stack_growth == 0) return site;
  const Instruction head = *Decode(module.file().CodeAt(site.head), site.head);
  if (!head.hazard.empty() || module.site_check().IsRelocated(head)) {
    return Fail("its first safe instruction is too late for a uretprobe. Leave out --uretprobe.");
  }
  return EntrySite{site.head, site.may_repeat, site.head};
}

Result<EntrySite> Plan(Module& module, const sym::Wanted& wanted, const Place& place) {
  if (!place.refusal.empty()) return Error{place.refusal};
  if (!wanted.until().empty() && place.kind != Kind::kMarker)
    return Fail("it is no marker, and --until pairs only markers. Leave out --until.");
  if (place.kind == Kind::kFunction) return PlanFunction(module, wanted, place);
  if (place.kind == Kind::kMarker) {
    const std::optional<Instruction> instruction =
        Decode(module.file().CodeAt(place.address), place.address);
    if (!instruction || !instruction->does_nothing || !instruction->hazard.empty())
      return Fail("its note does not point to a plain nop.");
    if (place.marker->semaphore != 0 && !module.file().OffsetOf(place.marker->semaphore))
      return Fail("its semaphore is not in the file.");
  } else if (wanted.returns()) {
    return Fail("{}, so it has no return. Leave out -r, or probe the function around it.",
                place.kind == Kind::kInlined ? "it is inlined everywhere"
                                             : "it is not the start of a function");
  }
  if (place.kind == Kind::kMarker && place.function.end == 0) {
    PMUD_TRY(module.site_check().CheckInstruction(place.address));
    return EntrySite{place.address};
  }
  PMUD_ASSIGN(const Address address, module.planner().PlanInside(place.address));
  return EntrySite{address};
}

void SetInstruction(Module& module, const Place& place, const EntrySite& entry, sym::Site& out) {
  const std::optional<Instruction> instruction =
      Decode(module.file().CodeAt(entry.address), entry.address);
  out.set_function(place.name.substr(0, kMaxNameBytes));
  if (place.where != place.name) out.set_where(place.where);
  out.set_offset(static_cast<uint64_t>(*module.file().OffsetOf(entry.address)));
  out.set_is_stepped(!instruction || !instruction->is_emulated);
  out.set_is_call(instruction && instruction->flow == Instruction::Flow::kCall);
  out.set_kind(sym::Site::KIND_INSIDE);
  if (place.kind == Kind::kFunction) {
    out.set_kind(sym::Site::KIND_FUNCTION);
    out.set_moved_by(entry.address - place.address);
    out.set_stack_growth(entry.stack_growth);
    const Symbol* called = place.ifunc != nullptr ? place.ifunc : place.symbol;
    if (called != nullptr && called->is_exported) out.set_exported_as(std::string(called->name));
    out.set_is_go(module.planner().IsGoCode(place.address));
  } else if (place.kind == Kind::kMarker) {
    out.set_kind(sym::Site::KIND_MARKER);
    if (place.marker->semaphore != 0)
      out.set_semaphore(static_cast<uint64_t>(*module.file().OffsetOf(place.marker->semaphore)));
  } else if (!place.view.scopes.empty()) {
    out.set_view(module.KeepView(entry.address, place.view));
  }
}

Result<> AddEnds(Module& module, const sym::Wanted& wanted, const Place& start, sym::Site& out) {
  std::vector<std::string> names = LikelyEnds(start.name);
  if (const std::string& until = wanted.until(); !until.empty()) {
    names = {until.substr(std::min(until.find(kMarkerPrefix), until.size())),
             std::string(kMarkerPrefix) + until,
             start.name.substr(0, start.name.rfind(':') + 1) + until};
  }
  for (const std::string& name : names) {
    for (const Marker& marker : module.markers()) {
      if (marker.where != name || name == start.name) continue;
      const Place end = PlaceOf(module, marker);
      PMUD_ASSIGN(const EntrySite entry, Plan(module, wanted, end).Context(name));
      SetInstruction(module, end, entry, *out.add_ends());
    }
    if (!out.ends().empty()) return Ok{};
  }
  if (!wanted.until().empty())
    return Fail("no other marker is named \"{}\". Give --until one that pmuclient list shows.",
                wanted.until());
  return Fail(
      "a marker has no return. Name the marker that ends what it begins, with --until NAME.");
}

Result<> AddValues(Module& module, const ValueCompiler& compiler, const Place& place,
                   const EntrySite& entry, sym::Site& out) {
  if (!compiler.has_work() && place.marker == nullptr) return Ok{};
  ValueSite site{module.file(),
                 module.debug_info(),
                 [&module](Address address) { return module.CfaAt(address); },
                 entry.address,
                 place.function,
                 place.kind == Kind::kFunction,
                 entry.stack_growth,
                 module.planner().IsGoCode(place.address),
                 place.symbol != nullptr && ToSourceName(place.symbol->name).is_clone,
                 place.marker,
                 place.view.scopes};
  if (site.scopes.empty()) site.scopes = module.debug_info().ScopesAround(place.address);
  if (site.is_entry && !site.scopes.empty()) {
    site.scopes.resize(1);
    // LLVM changes a function's parameters without renaming it.
    site.is_clone =
        site.is_clone || NumberOf(site.scopes[0], DW_AT_calling_convention) == DW_CC_nocall;
    // C code in a Go program.
    Dwarf_Die unit;
    site.is_go = site.is_go && dwarf_srclang(dwarf_diecu(site.scopes.data(), &unit, nullptr,
                                                         nullptr)) == DW_LANG_Go;
  }
  return compiler.Compile(site, out);
}

void Explain(Module& module, const Place& place, const EntrySite& entry, sym::Site& out) {
  out.set_address(entry.address);
  out.set_instruction(Disassemble(module.file().CodeAt(entry.address), entry.address));
  for (const std::string& remark : place.remarks) out.add_remarks(remark);
  const Symbol* around = module.symbols().SymbolAround(entry.address);
  const std::string host = around != nullptr ? FrameName(around->name) : "an unnamed function";
  if (place.kind == Kind::kInlined) out.add_remarks("a copy, inlined into " + host);
  if (place.kind == Kind::kMarker) {
    std::string arguments;
    for (const std::string_view argument : place.marker->arguments)
      arguments += fmt::format(" {}", argument);
    out.add_remarks(fmt::format("a marker in {}, {} a semaphore, with {}{}{}", host,
                                out.semaphore() != 0 ? "with" : "without",
                                Counted(place.marker->arguments.size(), "argument"),
                                arguments.empty() ? "" : ":", arguments));
  }
  if (entry.address != place.address) {
    out.add_remarks(fmt::format(
        "moved by {} from {}, to a safer or cheaper instruction that sees the same calls",
        Counted(entry.address - place.address, "byte"),
        Disassemble(module.file().CodeAt(place.address), place.address)));
  }
  if (place.kind != Kind::kFunction || place.symbol == nullptr) return;

  std::set<std::string> names;
  for (const Symbol& alias : module.symbols().SymbolsAt(place.address))
    names.insert(std::string(alias.name));
  if (names.size() > 1 || (!IsMangled(place.symbol->name) && place.symbol->name != place.name)) {
    out.add_remarks(fmt::format("its symbols: {}", Several({names.begin(), names.end()})));
  }
}

Result<sym::Sites> Finish(const Places& found, const Caveats& caveats, sym::Sites sites) {
  if (sites.sites().empty() && sites.names().empty()) return Error{caveats.first_refusal()};
  sites.mutable_notices()->Add(found.notices.begin(), found.notices.end());
  caveats.AddNoticesTo(sites, /*is_listing=*/sites.sites().empty());
  return sites;
}

sym::Sites AskForResolvers(const Places& found) {
  sym::Sites sites;
  sites.mutable_resolvers()->Add(found.resolvers.begin(), found.resolvers.end());
  return sites;
}

}  // namespace

Result<sym::Sites> ResolveSites(Module& module, const sym::Match& match) {
  const sym::Wanted& wanted = match.wanted();
  PMUD_ASSIGN(const ValueCompiler compiler, ValueCompiler::For(wanted));
  PMUD_ASSIGN(Places found, FindPlaces(module, match));
  if (!found.resolvers.empty()) return AskForResolvers(found);
  DropGoWrappers(module, /*probes_copies=*/!wanted.returns(), found.places);
  sym::Sites sites;
  sites.set_import(found.import);
  if (found.places.empty()) return sites;
  Caveats caveats(module, match);
  std::set<std::pair<Address, std::string_view>> taken;  // all names of one function are one site
  for (const Place& place : found.places) {
    if (!taken
             .emplace(place.address,
                      place.kind == Kind::kFunction ? std::string_view() : place.name)
             .second)
      continue;
    if (static_cast<size_t>(sites.sites_size()) > kMaxProbes)
      break;  // the daemon refuses that many
    const Result<EntrySite> entry = Plan(module, wanted, place);
    sym::Site site;
    const Result<> ends = entry.ok() && wanted.returns() && place.marker != nullptr
                              ? AddEnds(module, wanted, place, site)
                              : Ok{};
    if (!entry.ok() || !ends.ok()) {
      caveats.NoteRefused(place, entry.ok() ? ends.error() : entry.error());
      continue;
    }
    caveats.NoteProbed(place, *entry);
    SetInstruction(module, place, *entry, site);
    PMUD_TRY(AddValues(module, compiler, place, *entry, site).Context(place.shown_name()));
    if (wanted.explains()) {
      Explain(module, place, *entry, site);
      if (place.kind == Kind::kFunction && module.debug_info().dwarf() == nullptr &&
          module.debug_info().Unread().empty())
        site.add_remarks("there is no debug info, so any calls that were inlined are missed");
    }
    *sites.add_sites() = std::move(site);
  }
  for (std::string& notice : module.debug_info().UnreadNotices(match.label()))
    sites.add_notices(std::move(notice));
  return Finish(found, caveats, std::move(sites));
}

Result<sym::Sites> ListSites(Module& module, const sym::Match& match) {
  // A shell's completion asks the same at each key.
  auto& [last_question, last_answer] = module.last_listing();
  const std::string question =
      fmt::format("{} {} {}", match.wanted().explains(), match.label(), match.where());
  if (question == last_question) return last_answer;

  PMUD_ASSIGN(Places found, FindPlaces(module, match));
  if (!found.resolvers.empty()) return AskForResolvers(found);
  if (!found.import.empty()) {
    return Fail(
        "{} calls \"{}\" but does not define it. pmuclient explain names the library that does.",
        match.label(), match.where());
  }
  found.notices.clear();
  std::vector<std::pair<std::string_view, const Place*>> by_name;
  by_name.reserve(found.places.size());
  for (const Place& place : found.places) by_name.emplace_back(place.shown_name(), &place);
  std::sort(by_name.begin(), by_name.end());
  sym::Sites sites;
  Caveats caveats(module, match);
  std::string_view listed;
  for (const auto& [name, place] : by_name) {
    if (name == listed) continue;
    // Choosing the best site takes far longer than seeing that there is one.
    const bool is_plain = !match.wanted().explains() && place->kind == Kind::kFunction &&
                          place->refusal.empty() && module.planner().HasSafeEntry(place->function);
    const Result<EntrySite> entry = is_plain ? EntrySite() : Plan(module, match.wanted(), *place);
    if (!entry.ok()) {
      caveats.NoteRefused(*place, entry.error());
      continue;
    }
    sites.mutable_names()->append(listed = name).push_back('\0');
    caveats.NoteListed(*place);
    if (!match.wanted().explains()) continue;
    sym::Site site;
    SetInstruction(module, *place, *entry, site);
    Explain(module, *place, *entry, site);
    sites.mutable_details()->append(site.remarks().empty() ? "" : site.remarks(0)).push_back('\0');
  }
  PMUD_ASSIGN(last_answer, Finish(found, caveats, std::move(sites)));
  last_question = question;
  return last_answer;
}

}  // namespace pmud
