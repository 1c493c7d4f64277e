#include "symbolizer/specs/spec_matches.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "common/near_matches.h"
#include "common/text.h"
#include "symbolizer/dwarf/source_lines.h"
#include "symbolizer/specs/ifuncs.h"

namespace pmud {
namespace {

using Kind = Place::Kind;

std::optional<uint64_t> ParseOffset(std::string_view text) {
  return text.starts_with("0x") ? ParseNumber<uint64_t>(text.substr(2), 16)
                                : ParseNumber<uint64_t>(text);
}

class Finder {
 public:
  Finder(Module& module, const sym::Match& match)
      : module_(module), match_(match), where_(match.where()), label_(match.label()) {}

  Result<Places> Find() {
    if (where_.starts_with(kMarkerPrefix)) {
      PMUD_TRY(AddMarkers());
      return std::move(found_);
    }
    AddFunctions(module_.functions().FindExact(where_),
                 module_.inlined_functions().FindExact(where_));
    if (!has_any()) PMUD_TRY(AddByPosition());
    if (!has_any() && IsGlob(where_)) {
      AddFunctions(module_.functions().FindGlob(match_.where()),
                   module_.inlined_functions().FindGlob(match_.where()));
    }
    if (has_any() || match_.wanted().is_optional()) return std::move(found_);
    found_.import = module_.symbols().Import(where_).value_or("");
    if (found_.import.empty()) return NotFound();
    return std::move(found_);
  }

 private:
  bool has_any() const { return !found_.places.empty() || !found_.resolvers.empty(); }

  void AddFunctions(const std::vector<Function>& real, const std::vector<Function>& inlined) {
    const bool wants_copies = !match_.wanted().returns();
    std::set<std::string_view> with_copies;
    for (const Function& function : inlined) with_copies.insert(function.source->plain);
    std::map<std::pair<std::string_view, std::string_view>, const Function*> by_source_name;
    std::vector<Function> ifuncs;
    found_.places.reserve(real.size());
    for (const Function& function : real) {
      if (!inlined.empty())
        by_source_name[{function.source->plain, function.source->signature}] = &function;
      const bool has_copies = wants_copies && with_copies.contains(function.source->plain);
      // Its calls come through the inlined heads.
      if (has_copies && function.is_split && function.source->piece == Piece::kPart) continue;
      if (function.symbol->is_ifunc) {
        ifuncs.push_back(function);
        continue;
      }
      found_.places.push_back({.function = module_.symbols().ExtentOf(*function.symbol),
                               .address = function.symbol->address,
                               .name = function.name,
                               .symbol = function.symbol,
                               .is_split = function.is_split && !has_copies});
    }
    AddIfuncs(module_, match_, ifuncs, found_);
    for (const Function& function : inlined) {
      // Debug info may lack the signature.
      const auto same =
          by_source_name.lower_bound({function.source->plain, function.source->signature});
      const bool is_same =
          same != by_source_name.end() && same->first.first == function.source->plain &&
          (function.source->signature.empty() || same->first.second == function.source->signature);
      AddCopies(function, is_same ? same->second->name : function.name);
    }
  }

  void AddCopies(const Function& function, const std::string& name) {
    for (const InlineIndex::Copy& copy : module_.inlines().CopiesOf(*function.symbol)) {
      found_.places.push_back({.kind = Kind::kInlined,
                               .function = module_.symbols().ExtentAround(copy.address),
                               .address = copy.address,
                               .name = name,
                               .view = {module_.inlines().ScopesOf(copy)}});
    }
  }

  // The first byte of a function means the function.
  Place& AddInstruction(Address address, std::string where) {
    const Symbol* symbol = module_.symbols().SymbolAround(address);
    const Extent function = module_.symbols().ExtentAround(address);
    const bool is_cold = symbol != nullptr && ToSourceName(symbol->name).piece == Piece::kCold;
    const bool is_entry = function.start == address && function.Contains(address) && !is_cold;
    std::string name =
        symbol != nullptr ? FrameName(symbol->name) : fmt::format("{:#x}", function.start);
    return found_.places.emplace_back(Place{is_entry ? Kind::kFunction : Kind::kInstruction,
                                            function, address, std::move(name), std::move(where),
                                            symbol});
  }

  Result<> AddByPosition() {
    if (const auto address = where_.starts_with("0x") ? ParseOffset(where_) : std::nullopt) {
      if (module_.file().CodeAt(*address).empty())
        return Fail("{} has no code at {}. Give an address as nm prints it.", label_, where_);
      AddInstruction(*address, std::string(where_));
      return Ok{};
    }
    const size_t mark = where_.find_last_of("+:");
    const std::optional<uint64_t> number = mark == std::string_view::npos || mark == 0
                                               ? std::nullopt
                                               : ParseOffset(where_.substr(mark + 1));
    if (!number) return Ok{};
    return where_[mark] == '+' ? AddOffset(where_.substr(0, mark), *number)
                               : AddLine(where_.substr(0, mark), *number);
  }

  Result<> AddOffset(std::string_view name, uint64_t offset) {
    const std::vector<Function> functions = module_.functions().FindExact(name);
    where_ = name;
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
    AddInstruction(symbol.address + offset, match_.where()).name = functions.front().name;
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
      Place& place = AddInstruction(start.address, where);
      place.view = {start.scopes, start.row};
      // An inlined function's line may be the first that its caller runs.
      if (std::count_if(place.view.scopes.begin(), place.view.scopes.end(), IsCall) > 1)
        place.kind = Kind::kInstruction;
    }
    return Ok{};
  }

  Result<> AddMarkers() {
    // Without its provider, a name means that of any.
    const bool has_provider = where_.find(':', kMarkerPrefix.size()) != std::string_view::npos;
    const std::string glob =
        has_provider ? match_.where()
                     : fmt::format("{}*:{}", kMarkerPrefix, where_.substr(kMarkerPrefix.size()));
    NearMatches near(where_);
    for (const Marker& marker : module_.markers()) {
      if (marker.where == where_ || fnmatch(glob.c_str(), marker.where.c_str(), 0) == 0)
        found_.places.push_back(PlaceOf(module_, marker));
      near.Consider(marker.where);
    }
    if (has_any()) return Ok{};
    if (module_.markers().empty())
      return Fail("{} has no USDT markers. Probe a function, or use a build that has them.",
                  label_);
    return Fail("{} has no marker \"{}\". {}", label_, where_,
                near.Suggestion(fmt::format("See all with: pmuclient list '{}:usdt:*'", label_)));
  }

  Error NotFound() {
    if (const std::string& problem = module_.go_table_problem(); !problem.empty()) {
      return Fail(
          "{} has no function \"{}\" in its symbols, and Go's function table cannot be used: {}. "
          "Build it without -s.",
          label_, where_, problem);
    }
    const std::vector<Symbol>& symbols = module_.symbols().symbols();
    if (std::any_of(symbols.begin(), symbols.end(), [](const Symbol& symbol) {
          return symbol.name.ends_with("_version_placeholder");
        })) {
      return Fail("{} is empty since glibc 2.34, which moved its functions to libc. Probe libc:{}.",
                  label_, where_);
    }
    if (const std::vector<UnreadDebugInfo> unread = module_.debug_info().Unread();
        !unread.empty()) {
      NearMatches near(where_);
      module_.functions().Offer(near);
      return Fail("{} has no symbol \"{}\", and its debug info was not read: {}. {}", label_,
                  where_, unread[0].cause, near.Suggestion(unread[0].fix));
    }
    if (symbols.empty()) {
      return Fail(
          "{} has no function \"{}\": it is stripped of all names. Install its debug symbols, or "
          "give an address.",
          label_, where_);
    }
    const std::string see_all = fmt::format("See all with: pmuclient list '{}:*'", label_);
    if (IsGlob(where_) && where_.find('(') == std::string_view::npos) {
      return Fail("{} has no function that matches \"{}\". {}", label_, where_, see_all);
    }
    NearMatches near(where_);
    module_.functions().Offer(near);
    module_.inlined_functions().Offer(near);
    return Fail("{} has no function \"{}\". {}", label_, where_, near.Suggestion(see_all));
  }

  Module& module_;
  const sym::Match& match_;
  std::string_view where_;
  std::string_view label_;
  Places found_;
};

}  // namespace

Place PlaceOf(Module& module, const Marker& marker) {
  return {.kind = Kind::kMarker,
          .function = module.symbols().ExtentAround(marker.address),
          .address = marker.address,
          .name = marker.where,
          .marker = &marker};
}

Result<Places> FindPlaces(Module& module, const sym::Match& match) {
  return Finder(module, match).Find();
}

}  // namespace pmud
