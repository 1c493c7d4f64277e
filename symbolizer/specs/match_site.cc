#include "symbolizer/specs/match_site.h"

#include <algorithm>
#include <set>

#include "common/limits.h"
#include "common/text.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/specs/wanted.h"

namespace pmud {
namespace {

using Kind = SpecMatch::Kind;

// Whether it is one of the functions that keep their return address for later, or that find their
// caller by it.
bool ReadsItsReturnAddress(Module& module, Address function) {
  const std::set<std::string_view> names{"setjmp",     "_setjmp",     "sigsetjmp", "__sigsetjmp",
                                         "getcontext", "swapcontext", "dlopen",    "dlmopen",
                                         "dlsym",      "dlvsym",      "mcount",    "__fentry__"};
  return std::ranges::any_of(module.symbols().SymbolsAt(function),
                             [&](const Symbol& symbol) { return names.contains(symbol.name); });
}

// A uretprobe replaces the word at the top of the stack, so the stack must not have grown before
// its site.
Result<EntrySite> AdaptForUretprobe(Module& module, const SpecMatch& match, const EntrySite& site) {
  if (module.planner().is_go())
    return Fail("a uretprobe would crash a Go program. Leave out --uretprobe.");
  if (ReadsItsReturnAddress(module, match.address))
    return Fail("it uses its return address, which a uretprobe replaces. Use -r instead.");
  if (site.stack_growth == 0) return site;
  const Instruction head = *Decode(module.file().CodeAt(site.head), site.head);
  if (!head.hazard.empty() || module.site_check().IsRelocated(head)) {
    return Fail("its first safe instruction is too late for a uretprobe. Leave out --uretprobe.");
  }
  return EntrySite{.address = site.head, .may_repeat = site.may_repeat, .head = site.head};
}

Result<EntrySite> PlanFunction(Module& module, const sym::Wanted& wanted, const SpecMatch& match) {
  using Calls = SitePlanner::Calls;
  const Calls calls = wanted.spares_calls() ? Calls::kAreAvoided : Calls::kMayBeProbed;
  PMUD_ASSIGN(const EntrySite site, module.planner().Plan(match.function, calls));
  if (wanted.uretprobe()) return AdaptForUretprobe(module, match, site);
  return site;
}

Result<EntrySite> PlanInsideFunction(Module& module, const SpecMatch& match) {
  PMUD_ASSIGN(const Address address, module.planner().PlanInside(match.address));
  return EntrySite{.address = address};
}

Result<EntrySite> PlanMarker(Module& module, const SpecMatch& match) {
  const std::optional<Instruction> instruction =
      Decode(module.file().CodeAt(match.address), match.address);
  if (!instruction || !instruction->does_nothing || !instruction->hazard.empty())
    return Fail("its note does not point to a plain nop.");
  if (match.marker->semaphore != 0 && !module.file().OffsetOf(match.marker->semaphore))
    return Fail("its semaphore is not in the file.");
  const bool is_in_known_function = match.function.end != 0;
  if (is_in_known_function) return PlanInsideFunction(module, match);
  PMUD_TRY(module.site_check().CheckInstruction(match.address));
  return EntrySite{.address = match.address};
}

// The full names that the ending marker may have, likeliest first.
std::vector<std::string> NamesOfEndMarker(const std::string& start, const std::string& until) {
  if (until.empty()) return LikelyEnds(start);
  // --until takes [FILE:]usdt:PROVIDER:NAME, PROVIDER:NAME, or a NAME of the same provider.
  const std::string without_file = until.substr(std::min(until.find(kMarkerPrefix), until.size()));
  const std::string provider = start.substr(0, start.rfind(':') + 1);
  return {without_file, std::string(kMarkerPrefix) + until, provider + until};
}

// Corrects what the symbol suggested, by the function's debug info.
void ApplyDebugInfoOfEntry(ValueSite& site) {
  // At the entry, no block and no inlined call has begun.
  site.scopes.erase(site.scopes.begin() + 1, site.scopes.end());
  Dwarf_Die& function = site.scopes.front();
  // LLVM changes a function's parameters without renaming it, and says so only here.
  if (NumberOf(function, DW_AT_calling_convention) == DW_CC_nocall) site.is_clone = true;
  // A Go program may have C code.
  Dwarf_Die unit;
  if (site.is_go && dwarf_srclang(dwarf_diecu(&function, &unit, nullptr, nullptr)) != DW_LANG_Go)
    site.is_go = false;
}

std::string MarkerRemark(const Marker& marker, std::string_view function, bool has_semaphore) {
  std::string arguments;
  for (const std::string_view argument : marker.arguments)
    arguments += fmt::format(" {}", argument);
  return fmt::format(
      "a marker in {}, {} a semaphore, with {}{}{}", function, has_semaphore ? "with" : "without",
      Counted(marker.arguments.size(), "argument"), arguments.empty() ? "" : ":", arguments);
}

// Lists a function's symbols, unless it has only the one that its name suggests.
void AddSymbolsRemark(Module& module, const SpecMatch& match, sym::Site& out) {
  std::set<std::string> names;
  for (const Symbol& alias : module.symbols().SymbolsAt(match.address))
    names.insert(std::string(alias.name));
  const bool has_other_name = !IsMangled(match.symbol->name) && match.symbol->name != match.name;
  if (names.size() > 1 || has_other_name)
    out.add_remarks(fmt::format("its symbols: {}", Several({names.begin(), names.end()})));
}

}  // namespace

Result<EntrySite> PlanSite(Module& module, const sym::Wanted& wanted, const SpecMatch& match) {
  if (!match.refusal.empty()) return Error{match.refusal};
  if (wanted.is_for_under() && match.kind != Kind::kFunction) {
    return Fail("{}, so it has no calls. Name the function around it.",
                match.kind == Kind::kInlined ? "it is inlined everywhere" : "it is no function");
  }
  if (match.kind == Kind::kMarker) return PlanMarker(module, match);
  if (!wanted.until().empty())
    return Fail("it is no marker, and that --until names one. Give --until a whole SPEC.");
  if (match.kind == Kind::kFunction) return PlanFunction(module, wanted, match);
  if (EndsAtReturn(wanted)) {
    return Fail("{}, so it has no return. Leave out -r, or probe the function around it.",
                match.kind == Kind::kInlined ? "it is inlined everywhere"
                                             : "it is not the start of a function");
  }
  return PlanInsideFunction(module, match);
}

Result<> AddEndMarkers(Module& module, const sym::Wanted& wanted, const SpecMatch& start,
                       sym::Site& out) {
  for (const std::string& name : NamesOfEndMarker(start.name, wanted.until())) {
    for (const Marker& marker : module.markers()) {
      if (marker.where != name || name == start.name) continue;
      const SpecMatch end = MatchOf(module, marker);
      PMUD_ASSIGN(const EntrySite entry, PlanSite(module, wanted, end).Context(name));
      DescribeSite(module, end, entry, *out.add_ends());
    }
    if (!out.ends().empty()) return Ok{};
  }
  if (!wanted.until().empty()) {
    return Fail("no other marker is named \"{}\". Give --until one that pmuclient list shows.",
                wanted.until());
  }
  return Fail(
      "a marker has no return. Name the marker that ends what it begins, with --until NAME.");
}

void DescribeSite(Module& module, const SpecMatch& match, const EntrySite& entry, sym::Site& out) {
  const std::optional<Instruction> instruction =
      Decode(module.file().CodeAt(entry.address), entry.address);
  out.set_function(match.name.substr(0, kMaxNameBytes));
  if (match.where != match.name) out.set_where(match.where);
  out.set_offset(static_cast<uint64_t>(*module.file().OffsetOf(entry.address)));
  out.set_is_stepped(!instruction || !instruction->is_emulated);
  out.set_is_call(instruction && instruction->flow == Instruction::Flow::kCall);
  if (match.kind == Kind::kFunction) {
    out.set_kind(sym::Site::KIND_FUNCTION);
    out.set_moved_by(entry.address - match.address);
    out.set_stack_growth(entry.stack_growth);
    const Symbol* called = match.ifunc != nullptr ? match.ifunc : match.symbol;
    if (called != nullptr && called->is_exported) out.set_exported_as(std::string(called->name));
    out.set_is_go(module.planner().IsGoCode(match.address));
  } else if (match.kind == Kind::kMarker) {
    out.set_kind(sym::Site::KIND_MARKER);
    if (match.marker->semaphore != 0)
      out.set_semaphore(static_cast<uint64_t>(*module.file().OffsetOf(match.marker->semaphore)));
  } else {
    out.set_kind(sym::Site::KIND_INSIDE);
    out.set_is_go(module.planner().IsGoCode(match.address));
    if (!match.view.scopes.empty()) out.set_view(module.KeepView(entry.address, match.view));
  }
}

Result<> AddValues(Module& module, const ValueCompiler& compiler, const SpecMatch& match,
                   const EntrySite& entry, sym::Site& out) {
  if (!compiler.has_work() && match.marker == nullptr) return Ok{};
  ValueSite site{.file = module.file(),
                 .info = module.debug_info(),
                 .cfa_at = [&module](Address address) { return module.CfaAt(address); },
                 .ends_of_calls_to =
                     [&module](Address start) { return module.site_check().EndsOfCallsTo(start); },
                 .go_argument_bytes = module.go_table().ArgumentBytesAt(match.address),
                 .address = entry.address,
                 .function = match.function,
                 .is_entry = match.kind == Kind::kFunction,
                 .stack_growth = entry.stack_growth,
                 .is_go = module.planner().IsGoCode(match.address),
                 .is_clone = match.symbol != nullptr && ToSourceName(match.symbol->name).is_clone,
                 .marker = match.marker,
                 .scopes = match.view.scopes};
  if (site.scopes.empty()) site.scopes = module.debug_info().ScopesAround(match.address);
  if (site.is_entry && !site.scopes.empty()) ApplyDebugInfoOfEntry(site);
  return compiler.Compile(site, out);
}

void ExplainSite(Module& module, const SpecMatch& match, const EntrySite& entry, sym::Site& out) {
  out.set_address(entry.address);
  out.set_instruction(Disassemble(module.file().CodeAt(entry.address), entry.address));
  for (const std::string& remark : match.remarks) out.add_remarks(remark);
  const Symbol* around = module.symbols().SymbolAround(entry.address);
  const std::string function = around != nullptr ? FrameName(around->name) : "an unnamed function";
  if (match.kind == Kind::kInlined) out.add_remarks("a copy, inlined into " + function);
  if (match.kind == Kind::kMarker)
    out.add_remarks(MarkerRemark(*match.marker, function, /*has_semaphore=*/out.semaphore() != 0));
  if (entry.address != match.address) {
    out.add_remarks(fmt::format(
        "moved by {} from {}, to a safer or cheaper instruction that sees the same calls",
        Counted(entry.address - match.address, "byte"),
        Disassemble(module.file().CodeAt(match.address), match.address)));
  }
  if (match.kind == Kind::kFunction && match.symbol != nullptr)
    AddSymbolsRemark(module, match, out);
}

}  // namespace pmud
