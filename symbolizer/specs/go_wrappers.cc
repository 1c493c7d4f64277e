#include "symbolizer/specs/go_wrappers.h"

#include <map>

namespace pmud {
namespace {

// Returns "M" for "main.(*Outer).M-fm" and for "main.T[go.shape.int].M". The receiver is left out,
// since a wrapper's may differ from that of the function which it calls.
std::string NameInSource(std::string_view name) {
  for (const std::string_view suffix : {".abi0", "-fm"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  std::string plain;
  int depth = 0;
  for (const char c : name) {
    if (c == '[') ++depth;
    if (depth == 0) plain += c;
    if (c == ']') --depth;
  }
  return plain.substr(plain.rfind('.') + 1);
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
  for (const SpecMatch& match : matches) by_address.emplace(match.address, &match);

  std::vector<SpecMatch> kept;
  for (const SpecMatch& match : matches) {
    const bool is_wrapper =
        match.kind == SpecMatch::Kind::kFunction && table.IsWrapper(match.address);
    if (!is_wrapper || !PassesCallOn(module, by_address, match, probes_copies))
      kept.push_back(match);
  }
  matches = std::move(kept);
}

}  // namespace pmud
