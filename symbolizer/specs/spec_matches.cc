#include "symbolizer/specs/spec_matches.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "common/interpreters.h"
#include "common/near_matches.h"
#include "common/text.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/dwarf/source_lines.h"
#include "symbolizer/specs/ifuncs.h"
#include "symbolizer/specs/wanted.h"

namespace pmud {
namespace {

using Kind = SpecMatch::Kind;

std::optional<uint64_t> ParseOffset(std::string_view text) {
  return text.starts_with("0x") ? ParseNumber<uint64_t>(text.substr(2), 16)
                                : ParseNumber<uint64_t>(text);
}

// What the source calls a function. It is the same for its symbols and for its inlined copies.
struct SourceKey {
  std::string_view plain;
  std::string_view signature;

  explicit SourceKey(const Function& function)
      : plain(function.source->plain), signature(function.source->signature) {}
  auto operator<=>(const SourceKey&) const = default;
};

// glibc 2.34 moved the functions of libpthread and others to libc, and left only such symbols.
bool IsGlibcPlaceholder(const Symbol& symbol) {
  return symbol.name.ends_with("_version_placeholder");
}

// With _FORTIFY_SOURCE, a header gives a C function an inline wrapper of the same name, which
// checks the arguments and then calls it.
bool IsFortifyWrapper(Dwarf_Die copy) {
  return FlagOf(copy, DW_AT_artificial) && FlagOf(copy, DW_AT_external);
}

class MatchFinder {
 public:
  MatchFinder(Module& module, const sym::Match& request)
      : module_(module), request_(request), where_(request.where()), label_(request.label()) {}

  // An exact name is tried first, since a name may look like any other form: operator+ or f(char*).
  Result<SpecMatches> Find() {
    if (where_.starts_with(kMarkerPrefix)) {
      PMUD_TRY(AddMarkers());
      return std::move(found_);
    }
    AddFunctions(module_.functions().FindExact(where_),
                 module_.inlined_functions().FindExact(where_));
    if (!has_any()) PMUD_TRY(AddByPosition());
    if (!has_any() && IsGlob(where_)) {
      AddFunctions(module_.functions().FindGlob(request_.where()),
                   module_.inlined_functions().FindGlob(request_.where()));
    }
    if (has_any() || request_.wanted().is_optional()) return std::move(found_);
    found_.import = module_.symbols().Import(where_).value_or("");
    if (found_.import.empty()) return NotFound();
    return std::move(found_);
  }

 private:
  bool has_any() const { return !found_.matches.empty() || !found_.resolvers.empty(); }

  void AddFunctions(const std::vector<Function>& real, const std::vector<Function>& inlined) {
    AddRealFunctions(real, inlined);
    if (!inlined.empty()) AddInlinedFunctions(real, inlined);
  }

  void AddRealFunctions(const std::vector<Function>& real, const std::vector<Function>& inlined) {
    // An inlined copy has no return, so a trace of returns leaves the copies out.
    std::set<std::string_view> with_probed_copies;
    if (!EndsAtReturn(request_.wanted())) {
      for (const Function& function : inlined) with_probed_copies.insert(function.source->plain);
    }
    std::vector<Function> ifuncs;
    found_.matches.reserve(real.size());
    for (const Function& function : real) {
      const bool has_copies = with_probed_copies.contains(function.source->plain);
      // The calls of a split function's rest come through its inlined heads, which are probed.
      if (has_copies && function.is_split && function.source->fragment == Fragment::kPart) continue;
      if (function.symbol->is_ifunc) {
        ifuncs.push_back(function);
        continue;
      }
      found_.matches.push_back({.function = module_.symbols().ExtentOf(*function.symbol),
                                .address = function.symbol->address,
                                .name = function.name,
                                .symbol = function.symbol,
                                .is_split = function.is_split && !has_copies});
    }
    AddIfuncs(module_, request_, ifuncs, found_);
  }

  // A copy takes the name of the real function, if there is one, so that their hits add up.
  void AddInlinedFunctions(const std::vector<Function>& real,
                           const std::vector<Function>& inlined) {
    std::map<SourceKey, std::string_view> real_names;
    for (const Function& function : real) real_names[SourceKey(function)] = function.name;
    for (const Function& function : inlined) {
      // Debug info may lack the signature, and then any function of that plain name will do.
      const SourceKey key(function);
      const auto nearest = real_names.lower_bound(key);
      const bool is_same = nearest != real_names.end() && nearest->first.plain == key.plain &&
                           (key.signature.empty() || nearest->first.signature == key.signature);
      const bool has_real_c_function =
          is_same && nearest->first.signature.empty() && key.plain.find(':') == std::string::npos;
      AddCopies(function, is_same ? std::string(nearest->second) : function.name,
                has_real_c_function);
    }
  }

  void AddCopies(const Function& function, const std::string& name, bool has_real_c_function) {
    for (const InlineIndex::Copy& copy : module_.inlines().CopiesOf(*function.symbol)) {
      std::vector<Dwarf_Die> scopes = module_.inlines().ScopesOf(copy);
      // The call would count twice.
      if (has_real_c_function && IsFortifyWrapper(scopes.back())) continue;
      found_.matches.push_back({.kind = Kind::kInlined,
                                .function = module_.symbols().ExtentAround(copy.address),
                                .address = copy.address,
                                .name = name,
                                .view = {std::move(scopes)}});
    }
  }

  // The first byte of a function means the function.
  SpecMatch& AddInstruction(Address address, std::string where) {
    const Symbol* symbol = module_.symbols().SymbolAround(address);
    const Extent function = module_.symbols().ExtentAround(address);
    const bool is_cold = symbol != nullptr && symbol->is_cold_fragment;
    const bool is_entry = function.start == address && function.Contains(address) && !is_cold;
    std::string name =
        symbol != nullptr ? FrameName(symbol->name) : fmt::format("{:#x}", function.start);
    found_.matches.push_back({.kind = is_entry ? Kind::kFunction : Kind::kInstruction,
                              .function = function,
                              .address = address,
                              .name = std::move(name),
                              .where = std::move(where),
                              .symbol = symbol});
    return found_.matches.back();
  }

  // Adds nothing unless the WHERE has the form ADDRESS, FUNCTION+OFFSET or FILE:LINE.
  Result<> AddByPosition() {
    if (where_.starts_with("0x")) {
      if (const std::optional<Address> address = ParseOffset(where_)) return AddAddress(*address);
    }
    const size_t separator = where_.find_last_of("+:");
    if (separator == std::string_view::npos || separator == 0) return Ok{};
    const std::optional<uint64_t> number = ParseOffset(where_.substr(separator + 1));
    if (!number) return Ok{};
    const std::string_view name = where_.substr(0, separator);
    return where_[separator] == '+' ? AddOffset(name, *number) : AddLine(name, *number);
  }

  Result<> AddAddress(Address address) {
    if (module_.file().CodeAt(address).empty())
      return Fail("{} has no code at {}. Give an address as nm prints it.", label_, where_);
    AddInstruction(address, std::string(where_));
    return Ok{};
  }

  Result<> AddOffset(std::string_view name, uint64_t offset) {
    const std::vector<Function> functions = module_.functions().FindExact(name);
    where_ = name;  // NotFound speaks of this.
    if (functions.empty()) return NotFound();
    const Symbol& symbol = *functions.front().symbol;
    if (symbol.is_ifunc || functions.back().symbol->address != symbol.address) {
      return Fail(
          "{}:{} is several pieces of code, so an offset does not say which. Give an address, from "
          "pmuclient explain.",
          label_, name);
    }
    const Extent function = module_.symbols().ExtentOf(symbol);
    if (offset >= function.end - function.start) {
      return Fail("{}:{} ends at +{:#x}. Give a smaller offset.", label_, name,
                  function.end - function.start);
    }
    SpecMatch& match = AddInstruction(symbol.address + offset, request_.where());
    match.name = functions.front().name;
    return Ok{};
  }

  Result<> AddLine(std::string_view file, uint64_t line) {
    const Result<FoundLine> found =
        FindLine(module_.debug_info(), file, static_cast<int>(std::min<uint64_t>(line, INT32_MAX)));
    if (!found.ok()) return Fail("{} {}", label_, found.error().message);
    const std::string where = fmt::format("{}:{}", file, found->line);
    if (static_cast<uint64_t>(found->line) != line) {
      found_.notices.push_back(
          fmt::format("{}: line {} has no code, so the probe is on {}.", label_, line, where));
    }
    for (const LineStart& start : found->starts) {
      SpecMatch& match = AddInstruction(start.address, where);
      match.view = {start.scopes, start.row};
      // An inlined function's line may be at its caller's first byte, and is no entry for all that.
      if (std::count_if(match.view.scopes.begin(), match.view.scopes.end(), IsCall) > 1)
        match.kind = Kind::kInstruction;
    }
    return Ok{};
  }

  Result<> AddMarkers() {
    // A name without a provider means the marker of that name of any provider.
    const bool has_provider = where_.find(':', kMarkerPrefix.size()) != std::string_view::npos;
    const std::string glob =
        has_provider ? request_.where()
                     : fmt::format("{}*:{}", kMarkerPrefix, where_.substr(kMarkerPrefix.size()));
    NearMatches near(where_);
    for (const Marker& marker : module_.markers()) {
      if (marker.where == where_ || fnmatch(glob.c_str(), marker.where.c_str(), 0) == 0)
        found_.matches.push_back(MatchOf(module_, marker));
      near.Consider(marker.where);
    }
    if (has_any()) return Ok{};
    if (module_.markers().empty())
      return Fail("{} has no USDT markers. Probe a function, or use a build that has them.",
                  label_);
    return Fail("{} has no marker \"{}\". {}", label_, where_,
                near.Suggestion(fmt::format("See all with: pmuclient list '{}:usdt:*'", label_)));
  }

  // Gives the likeliest reason, and what to do about it.
  Error NotFound() {
    if (const std::string& problem = module_.go_table_problem(); !problem.empty()) {
      return Fail(
          "{} has no function \"{}\" in its symbols, and Go's function table cannot be used: {}. "
          "Build it without -s.",
          label_, where_, problem);
    }
    if (const std::optional<std::string> advice = AdviceForInterpreter(label_)) {
      NearMatches near(where_);
      module_.functions().OfferNamesTo(near);
      return Fail("{} has no function \"{}\". {}", label_, where_, near.Suggestion(*advice));
    }
    const std::vector<Symbol>& symbols = module_.symbols().symbols();
    if (std::ranges::any_of(symbols, IsGlibcPlaceholder)) {
      return Fail("{} is empty since glibc 2.34, which moved its functions to libc. Probe libc:{}.",
                  label_, where_);
    }
    if (const std::vector<UnreadDebugInfo> unread = module_.debug_info().Unread();
        !unread.empty()) {
      NearMatches near(where_);
      module_.functions().OfferNamesTo(near);
      return Fail("{} has no symbol \"{}\", and its debug info was not read: {}. {}", label_,
                  where_, unread[0].cause, near.Suggestion(unread[0].fix));
    }
    if (symbols.empty()) {
      return Fail(
          "{} has no function \"{}\": it is stripped of all names. Install its debug symbols, "
          "name their folder with --debug-dir, or give an address.",
          label_, where_);
    }
    const std::string see_all = fmt::format("See all with: pmuclient list '{}:*'", label_);
    if (IsGlob(where_) && where_.find('(') == std::string_view::npos) {
      return Fail("{} has no function that matches \"{}\". {}", label_, where_, see_all);
    }
    NearMatches near(where_);
    module_.functions().OfferNamesTo(near);
    module_.inlined_functions().OfferNamesTo(near);
    return Fail("{} has no function \"{}\". {}", label_, where_, near.Suggestion(see_all));
  }

  Module& module_;
  const sym::Match& request_;
  std::string_view where_;
  std::string_view label_;
  SpecMatches found_;
};

}  // namespace

SpecMatch MatchOf(Module& module, const Marker& marker) {
  return {.kind = Kind::kMarker,
          .function = module.symbols().ExtentAround(marker.address),
          .address = marker.address,
          .name = marker.where,
          .marker = &marker};
}

Result<SpecMatches> FindMatches(Module& module, const sym::Match& request) {
  return MatchFinder(module, request).Find();
}

}  // namespace pmud
