#include "symbolizer/specs/ifuncs.h"

#include <algorithm>

#include "common/text.h"

namespace pmud {
namespace {

Place CodeOf(Module& module, const Function& ifunc, Address address) {
  const Symbol* symbol = module.symbols().SymbolAround(address);
  Place place{.function = module.symbols().ExtentAround(address),
              .address = address,
              .name = ifunc.name,
              .symbol = symbol,
              .ifunc = ifunc.symbol};
  if (place.function.start != address)
    place.refusal =
        "it is an IFUNC whose code is no function of this file. It may be in the vDSO, which "
        "cannot be probed.";
  place.remarks.push_back(
      fmt::format("an IFUNC, whose code is {}",
                  symbol != nullptr ? FrameName(symbol->name) : fmt::format("at {:#x}", address)));
  return place;
}

// The other IFUNCs that run the same code, each by its best name.
std::vector<std::string> Sharers(Module& module, const sym::Match& match, const Symbol& ifunc) {
  std::vector<std::string> names;
  for (const auto& [resolver, choice] :
       std::map<Address, Address>(match.choices().begin(), match.choices().end())) {
    const Symbol* other = module.symbols().SymbolAround(resolver);
    if (resolver != ifunc.address && choice == match.choices().at(ifunc.address) &&
        other != nullptr)
      names.push_back(FrameName(other->name));
  }
  return names;
}

}  // namespace

std::set<Address> CandidatesOf(Module& module, const Symbol& resolver) {
  const std::vector<Address>& starts = module.symbols().function_starts();
  std::set<Address> candidates;
  for (Extent rest = module.symbols().ExtentOf(resolver); rest.start < rest.end;) {
    const std::optional<Instruction> instruction =
        Decode(module.file().CodeAt(rest.start), rest.start);
    if (!instruction) break;
    if (instruction->refers_to &&
        std::binary_search(starts.begin(), starts.end(), *instruction->refers_to)) {
      candidates.insert(*instruction->refers_to);
    }
    rest.start = instruction->end;
  }
  return candidates;
}

void AddIfuncs(Module& module, const sym::Match& match, const std::vector<Function>& ifuncs,
               Places& found) {
  if (ifuncs.empty()) return;
  // All of them, to learn which share their code.
  for (const Symbol& symbol : module.symbols().symbols()) {
    if (symbol.is_ifunc && match.choices().count(symbol.address) == 0)
      found.resolvers.push_back(symbol.address);
  }
  if (!found.resolvers.empty()) return;

  std::vector<std::string> shared;
  std::vector<std::string> unknown;
  const Symbol* previous = nullptr;
  for (const Function& ifunc : ifuncs) {
    const bool is_alias = previous != nullptr && previous->address == ifunc.symbol->address;
    previous = ifunc.symbol;
    if (const Address choice = match.choices().at(ifunc.symbol->address); choice != 0) {
      Place& place = found.places.emplace_back(CodeOf(module, ifunc, choice));
      const std::vector<std::string> sharers = Sharers(module, match, *ifunc.symbol);
      if (sharers.empty() || is_alias || !place.refusal.empty()) continue;
      place.remarks.push_back(fmt::format("it shares that code with {}", Several(sharers)));
      shared.push_back(fmt::format("{} shares its code with {}", ifunc.name, Several(sharers)));
      continue;
    }
    const std::set<Address> candidates = CandidatesOf(module, *ifunc.symbol);
    for (const Address candidate : candidates)
      found.places.push_back(CodeOf(module, ifunc, candidate));
    if (candidates.empty()) {
      found.places.push_back({.address = ifunc.symbol->address,
                              .name = ifunc.name,
                              .refusal = "it is an IFUNC, and pmud can neither run its resolver "
                                         "nor see its choices. Probe its variants by name."});
    } else if (!is_alias) {
      unknown.push_back(ifunc.name);
    }
  }
  if (!shared.empty()) {
    found.notices.push_back(
        fmt::format("{}: {}, so calls of either are hits.", match.label(), Several(shared)));
  }
  if (!unknown.empty()) {
    found.notices.push_back(
        fmt::format("{}: the resolver of {} cannot be run outside the program, so each variant "
                    "that it may choose is probed. "
                    "A call that goes from one variant to another counts twice.",
                    match.label(), Several(unknown)));
  }
}

}  // namespace pmud
