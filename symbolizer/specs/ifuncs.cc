#include "symbolizer/specs/ifuncs.h"

#include <map>
#include <set>

#include "common/text.h"

namespace pmud {
namespace {

// A choice in the request that means that the resolver could not be run.
constexpr Address kUnknownChoice = 0;

SpecMatch CodeOf(Module& module, const Function& ifunc, Address address) {
  const Symbol* symbol = module.symbols().SymbolAround(address);
  SpecMatch match{.function = module.symbols().ExtentAround(address),
                  .address = address,
                  .name = ifunc.name,
                  .symbol = symbol,
                  .ifunc = ifunc.symbol};
  if (match.function.start != address)
    match.refusal =
        "it is an IFUNC whose code is no function of this file. It may be in the vDSO, which "
        "cannot be probed.";
  match.remarks.push_back(
      fmt::format("an IFUNC, whose code is {}",
                  symbol != nullptr ? FrameName(symbol->name) : fmt::format("at {:#x}", address)));
  return match;
}

// The best-known names of the other IFUNCs that chose the same code, in the order of their
// addresses.
std::vector<std::string> OthersWithSameCode(Module& module, const sym::Match& request,
                                            const Symbol& ifunc) {
  const std::map<Address, Address> choices(request.choices().begin(), request.choices().end());
  const Address own_choice = choices.at(ifunc.address);
  std::vector<std::string> names;
  for (const auto& [resolver, choice] : choices) {
    if (resolver == ifunc.address || choice != own_choice) continue;
    if (const Symbol* other = module.symbols().SymbolAround(resolver))
      names.push_back(FrameName(other->name));
  }
  return names;
}

// For an IFUNC whose choice is unknown, adds every variant that it may choose. If none can be
// found, it adds a refusal and returns false.
bool AddAllVariants(Module& module, const Function& ifunc, SpecMatches& found) {
  const std::set<Address> candidates = module.IfuncCandidates(*ifunc.symbol);
  for (const Address candidate : candidates)
    found.matches.push_back(CodeOf(module, ifunc, candidate));
  if (!candidates.empty()) return true;
  found.matches.push_back({.address = ifunc.symbol->address,
                           .name = ifunc.name,
                           .refusal = "it is an IFUNC, and pmud can neither run its resolver "
                                      "nor see its choices. Probe its variants by name."});
  return false;
}

}  // namespace

void AddIfuncs(Module& module, const sym::Match& request, const std::vector<Function>& ifuncs,
               SpecMatches& found) {
  if (ifuncs.empty()) return;
  // All of the file's resolvers are run, to learn which IFUNCs share their code.
  for (const Symbol& symbol : module.symbols().symbols()) {
    if (symbol.is_ifunc && request.choices().count(symbol.address) == 0)
      found.resolvers.push_back(symbol.address);
  }
  if (!found.resolvers.empty()) return;

  std::vector<std::string> shared;
  std::vector<std::string> unknown;
  const Symbol* previous = nullptr;
  for (const Function& ifunc : ifuncs) {
    // The notices name each IFUNC only once, by the first of its names.
    const bool is_alias = previous != nullptr && previous->address == ifunc.symbol->address;
    previous = ifunc.symbol;
    const Address choice = request.choices().at(ifunc.symbol->address);
    if (choice == kUnknownChoice) {
      const bool has_variants = AddAllVariants(module, ifunc, found);
      if (has_variants && !is_alias) unknown.push_back(ifunc.name);
      continue;
    }
    SpecMatch& match = found.matches.emplace_back(CodeOf(module, ifunc, choice));
    if (is_alias || !match.refusal.empty()) continue;
    const std::vector<std::string> others = OthersWithSameCode(module, request, *ifunc.symbol);
    if (others.empty()) continue;
    match.remarks.push_back(fmt::format("it shares that code with {}", Several(others)));
    shared.push_back(fmt::format("{} shares its code with {}", ifunc.name, Several(others)));
  }
  if (!shared.empty()) {
    found.notices.push_back(
        fmt::format("{}: {}, so calls of either are hits.", request.label(), Several(shared)));
  }
  if (!unknown.empty()) {
    found.notices.push_back(
        fmt::format("{}: the resolver of {} cannot be run outside the program, so each variant "
                    "that it may choose is probed. "
                    "A call that goes from one variant to another counts twice.",
                    request.label(), Several(unknown)));
  }
}

}  // namespace pmud
