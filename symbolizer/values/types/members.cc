#include "symbolizer/values/types/members.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "common/text.h"
#include "symbolizer/values/types/declarations.h"

namespace pmud {
namespace {

constexpr int kMaxDepth = 16;
constexpr size_t kMaxDeclarations = 4096;
constexpr size_t kMaxEnumerators = 512;
constexpr size_t kMaxParts = 256;

// Compilers write it as: dup, deref, N, minus, deref, plus.
std::optional<uint64_t> VtableSlotOf(std::span<const Dwarf_Op> ops) {
  if (ops.size() != 6 || ops[0].atom != DW_OP_dup || ops[1].atom != DW_OP_deref ||
      ops[3].atom != DW_OP_minus || ops[4].atom != DW_OP_deref || ops[5].atom != DW_OP_plus) {
    return std::nullopt;
  }
  const Dwarf_Op& number = ops[2];
  if (number.atom >= DW_OP_lit0 && number.atom <= DW_OP_lit31) return number.atom - DW_OP_lit0;
  if (number.atom >= DW_OP_const1u && number.atom <= DW_OP_consts) return number.number;
  return std::nullopt;
}

// Moves a member from the start of the struct around it to its own place.
void Place(Dwarf_Die& die, Member& member) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&die, DW_AT_data_member_location, &attribute) == nullptr) return;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(&attribute, &ops, &count) != 0) count = 0;
  if (count == 1 && ops[0].atom == DW_OP_plus_uconst) {
    member.offset += ops[0].number;
  } else if (const std::optional<uint64_t> slot = VtableSlotOf({ops, count})) {
    member.virtual_bases.push_back({member.offset, *slot});
    member.offset = 0;
  } else {
    member.has_known_place = false;
  }
}

void PlaceBits(Dwarf_Die& die, Member& member) {
  member.bits = NumberOf(die, DW_AT_bit_size).value_or(0);
  uint64_t low_bit = NumberOf(die, DW_AT_data_bit_offset).value_or(0);
  if (member.bits == 0) {
    member.offset += low_bit / 8;
    return;
  }
  // The older way counts from the most significant bit.
  if (const auto from_top = NumberOf(die, DW_AT_bit_offset)) {
    low_bit =
        8 * NumberOf(die, DW_AT_byte_size).value_or(member.type.bytes()) - *from_top - member.bits;
  }
  member.offset += low_bit / 8;
  member.low_bit = low_bit % 8;
}

bool TakesRoom(Dwarf_Die& die) {
  return dwarf_tag(&die) == DW_TAG_inheritance ||
         (dwarf_tag(&die) == DW_TAG_member && dwarf_hasattr(&die, DW_AT_declaration) == 0);
}

// An object and the bases in it, with the names that each declares.
class Layout {
 public:
  struct Declaration {
    Member member;
    size_t part = 0;
    // False for a function, a static member, an enumerator or a using-declaration, which still hide
    // a base's name.
    bool is_data = false;
    // For a using-declaration, the entry that it brings in. Otherwise its own.
    Dwarf_Die entry{};
  };
  using Found = std::vector<const Declaration*>;

  explicit Layout(const SourceType& record) : parts_{{record.name()}} {
    Read({.type = record}, 0, 0);
  }

  const std::vector<Declaration>& declarations() const { return declarations_; }
  bool has_bases() const { return parts_.size() > 1; }

  std::string QualifiedName(const Declaration& declaration) const {
    return parts_[declaration.part].qualifier + declaration.member.name;
  }

  // Those that no other declaration of the name hides, as seen from one part.
  Found Find(std::string_view name, size_t from) const {
    Found all;
    for (const Declaration& one : declarations_) {
      if (one.member.name == name && (one.part == from || IsBaseOf(one.part, from)))
        all.push_back(&one);
    }
    Found visible;
    for (const Declaration* one : all) {
      const auto hides = [&](const Declaration* other) { return IsBaseOf(one->part, other->part); };
      if (std::ranges::any_of(all, hides)) continue;
      const auto is_meant = [&](const Declaration* other) {
        return !one->is_data && other->is_data && other->entry.addr == one->entry.addr;
      };
      const auto meant = std::ranges::find_if(all, is_meant);
      visible.push_back(meant == all.end() ? one : *meant);
    }
    return visible;
  }

  // A template's arguments are left out of `name`.
  Result<size_t> FindBase(std::string_view name, size_t from) const {
    std::vector<size_t> found;
    for (size_t part = 0; part < parts_.size(); ++part) {
      const std::string_view own = parts_[part].name;
      if (own.substr(0, own.find('<')) == name && (part == from || IsBaseOf(part, from)))
        found.push_back(part);
    }
    if (found.size() == 1) return found[0];
    if (found.empty()) return Fail("{} has no base \"{}\".", parts_[from].name, name);
    return Fail("{} has {} as a base more than once. Name the class between them first.",
                parts_[from].name, name);
  }

 private:
  // The object itself, which is first, or one of its bases.
  struct Part {
    std::string name;
    std::string qualifier;   // "Middle::Top::"
    std::set<size_t> bases;  // at any depth
  };

  bool IsBaseOf(size_t base, size_t part) const { return parts_[part].bases.contains(base); }

  // `whole` is the part itself, or a nameless member of it.
  void Read(const Member& whole, size_t part, int depth) {
    const std::optional<Dwarf_Die> found = whole.type.Definition();
    if (!whole.type.is_record() || !found || depth == kMaxDepth) return;
    Dwarf_Die definition = *found;
    const bool is_union = dwarf_tag(&definition) == DW_TAG_union_type;
    const void* last = nullptr;
    ForEachChild(definition, [&](Dwarf_Die& die) {
      if (TakesRoom(die)) last = die.addr;
    });
    ForEachChild(definition, [&](Dwarf_Die& die) {
      if (declarations_.size() >= kMaxDeclarations || ++entries_ > kMaxDeclarations * kMaxDepth)
        return;
      if (!TakesRoom(die)) return AddOtherName(die, part);
      if (FlagOf(die, DW_AT_artificial)) return;
      Member member = whole;
      member.name = TextOf(die, DW_AT_name);
      member.type = whole.type.TypeOf(die);
      member.is_last = whole.is_last && (is_union || die.addr == last);
      Place(die, member);
      if (dwarf_tag(&die) == DW_TAG_inheritance) return AddBase(die, member, part, depth);
      if (member.name.empty()) return Read(member, part, depth + 1);
      PlaceBits(die, member);
      declarations_.push_back({std::move(member), part, true, die});
    });
  }

  void AddOtherName(Dwarf_Die die, size_t part) {
    // A template's parameter is no member.
    if (dwarf_tag(&die) == DW_TAG_template_value_parameter) return;
    std::vector<Dwarf_Die> declared = DeclaredBy(die);
    // A huge enum would leave no room for the members after it.
    declared.resize(std::min(declared.size(), kMaxEnumerators));
    for (Dwarf_Die& one : declared)
      declarations_.push_back({{std::string(TextOf(one, DW_AT_name))}, part, false, one});
  }

  // A virtual base is there once, however many classes name it.
  void AddBase(Dwarf_Die& inheritance, const Member& base, size_t derived, int depth) {
    const std::optional<Dwarf_Die> definition = base.type.Definition();
    if (!definition || parts_.size() == kMaxParts) return;
    size_t part = parts_.size();
    if (NumberOf(inheritance, DW_AT_virtuality).value_or(0) != DW_VIRTUALITY_none)
      part = virtual_parts_.try_emplace(definition->addr, part).first->second;
    if (part == parts_.size()) {
      parts_.push_back({base.type.name(), parts_[derived].qualifier + base.type.name() + "::"});
      Read(base, part, depth + 1);
    }
    const std::set<size_t> inherited = parts_[part].bases;
    parts_[derived].bases.insert(inherited.begin(), inherited.end());
    parts_[derived].bases.insert(part);
  }

  std::vector<Part> parts_;
  std::map<const void*, size_t> virtual_parts_;
  std::vector<Declaration> declarations_;
  size_t entries_ = 0;  // bounds the work on damaged debug info, whose types may contain themselves
};

}  // namespace

std::vector<Member> MembersOf(const SourceType& record) {
  const Layout layout(record);
  std::vector<Member> members;
  for (const Layout::Declaration& declaration : layout.declarations()) {
    if (!declaration.is_data) continue;
    Member& member = members.emplace_back(declaration.member);
    if (layout.has_bases() && layout.Find(member.name, 0) != Layout::Found{&declaration})
      member.name = layout.QualifiedName(declaration);
  }
  return members;
}

Result<std::optional<Member>> FindMember(const SourceType& record, std::string_view name) {
  const Layout layout(record);
  size_t part = 0;
  for (size_t end = 0; (end = name.find("::")) != std::string_view::npos;) {
    PMUD_ASSIGN(part, layout.FindBase(name.substr(0, end), part));
    name.remove_prefix(end + 2);
  }
  const Layout::Found found = layout.Find(name, part);
  if (found.empty()) return std::optional<Member>();
  if (found.size() == 1 && found[0]->is_data) return std::optional(found[0]->member);
  if (std::ranges::none_of(found, &Layout::Declaration::is_data)) {
    Dwarf_Die entry = found[0]->entry;
    const bool is_enumerator = dwarf_tag(&entry) == DW_TAG_enumerator;
    return Fail("\"{}\" is {}, so it is not in the object.", layout.QualifiedName(*found[0]),
                is_enumerator ? "an enumerator" : "a function or a static member");
  }
  std::vector<std::string> choices;
  for (const Layout::Declaration* one : found) choices.push_back(layout.QualifiedName(*one));
  return Fail("\"{}\" is ambiguous in {}. Write one of {}.", name, record.name(), Several(choices));
}

std::optional<Dwarf_Die> FindMemberOutsideObject(const SourceType& record, std::string_view name) {
  const Layout layout(record);
  const Layout::Found found = layout.Find(name, 0);
  if (found.size() != 1 || found[0]->is_data) return std::nullopt;
  return found[0]->entry;
}

}  // namespace pmud
