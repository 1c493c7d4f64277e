#include "symbolizer/specs/go_wrappers.h"

#include <map>
#include <set>

#include "symbolizer/names/generic_names.h"

namespace pmud {
namespace {

// Returns "M" for "main.(*Outer).M-fm" and for "main.T[go.shape.int].M". The receiver is left out,
// since a wrapper's may differ from that of the function which it calls.
std::string NameInSource(std::string_view name) {
  for (const std::string_view suffix : {".abi0", "-fm"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  const std::string plain = WithoutGoTypeArguments(name);
  return plain.substr(plain.rfind('.') + 1);
}

// The code of a generic function is shared by all types of one shape, as in Map[go.shape.int]. An
// instance for a real type, as in Map[int], is a wrapper.
bool IsSharedInstance(std::string_view name) {
  return name.find("[go.shape.") != std::string_view::npos;
}

bool IsInstanceOfRealType(std::string_view name) {
  return !IsSharedInstance(name) && WithoutGoTypeArguments(name) != name;
}

using MatchesByAddress = std::multimap<Address, const SpecMatch*>;

bool HasNamesakeAt(const MatchesByAddress& matches, Address address, const SpecMatch& wrapper,
                   SpecMatch::Kind kind) {
  const auto [first, last] = matches.equal_range(address);
  for (auto it = first; it != last; ++it) {
    const SpecMatch& other = *it->second;
    if (other.kind == kind && NameInSource(other.name) == NameInSource(wrapper.name)) return true;
  }
  return false;
}

// Whether the wrapper calls a match of its own name, or has one inlined.
bool PassesCallOn(Module& module, const MatchesByAddress& matches, const SpecMatch& wrapper,
                  bool probes_copies) {
  for (Address at = wrapper.function.start; at < wrapper.function.end;) {
    const std::optional<Instruction> instruction = DecodeFlow(module.file().CodeAt(at), at);
    if (!instruction) return false;
    if (probes_copies && HasNamesakeAt(matches, at, wrapper, SpecMatch::Kind::kInlined))
      return true;
    const bool leaves =
        instruction->destination && !wrapper.function.Contains(*instruction->destination);
    if (leaves &&
        HasNamesakeAt(matches, *instruction->destination, wrapper, SpecMatch::Kind::kFunction))
      return true;
    at = instruction->end;
  }
  return false;
}

}  // namespace

void DropGoWrappers(Module& module, bool probes_copies, std::vector<SpecMatch>& matches) {
  const GoTable& table = module.go_table();
  if (table.functions().empty()) return;
  MatchesByAddress by_address;
  std::set<std::string> with_shared_instance;
  for (const SpecMatch& match : matches) {
    by_address.emplace(match.address, &match);
    if (IsSharedInstance(match.name)) with_shared_instance.insert(NameInSource(match.name));
  }
  const auto is_second_hit = [&](const SpecMatch& match) {
    if (match.kind == SpecMatch::Kind::kInlined) {
      return IsInstanceOfRealType(match.name) &&
             with_shared_instance.contains(NameInSource(match.name));
    }
    return match.kind == SpecMatch::Kind::kFunction && table.IsWrapper(match.address) &&
           PassesCallOn(module, by_address, match, probes_copies);
  };

  std::vector<SpecMatch> kept;
  for (const SpecMatch& match : matches) {
    if (!is_second_hit(match)) kept.push_back(match);
  }
  matches = std::move(kept);
}

}  // namespace pmud
