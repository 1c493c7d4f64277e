#include "symbolizer/specs/go_wrappers.h"

#include <map>

namespace pmud {
namespace {

// "M" for "main.(*Outer).M-fm" and for "main.T[go.shape.int].M". A wrapper may have another
// receiver.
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

using PlacesByAddress = std::multimap<Address, const Place*>;

bool HasNamesakeAt(const PlacesByAddress& places, Address address, const Place& wrapper,
                   Place::Kind kind) {
  const auto [first, last] = places.equal_range(address);
  for (auto it = first; it != last; ++it) {
    const Place& other = *it->second;
    if (other.kind == kind && NameInSource(other.name) == NameInSource(wrapper.name)) return true;
  }
  return false;
}

bool PassesCallOn(Module& module, const PlacesByAddress& places, const Place& wrapper,
                  bool probes_copies) {
  for (Address at = wrapper.function.start; at < wrapper.function.end;) {
    const std::optional<Instruction> instruction = DecodeFlow(module.file().CodeAt(at), at);
    if (!instruction) return false;
    if (probes_copies && HasNamesakeAt(places, at, wrapper, Place::Kind::kInlined)) return true;
    const bool leaves = instruction->target && !wrapper.function.Contains(*instruction->target);
    if (leaves && HasNamesakeAt(places, *instruction->target, wrapper, Place::Kind::kFunction))
      return true;
    at = instruction->end;
  }
  return false;
}

}  // namespace

void DropGoWrappers(Module& module, bool probes_copies, std::vector<Place>& places) {
  const GoTable& table = module.go_table();
  if (table.functions().empty()) return;
  PlacesByAddress by_address;
  for (const Place& place : places) by_address.emplace(place.address, &place);

  std::vector<Place> kept;
  for (const Place& place : places) {
    const bool is_wrapper = place.kind == Place::Kind::kFunction && table.IsWrapper(place.address);
    if (!is_wrapper || !PassesCallOn(module, by_address, place, probes_copies))
      kept.push_back(place);
  }
  places = std::move(kept);
}

}  // namespace pmud
