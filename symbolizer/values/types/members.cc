#include "symbolizer/values/types/members.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "common/text.h"
#include "symbolizer/values/types/declarations.h"

namespace pmud {
namespace {

constexpr int kMaxBaseDepth = 16;
constexpr size_t kMaxDeclarations = 4096;
constexpr size_t kMaxEnumeratorsOfMember = 512;
constexpr size_t kMaxSubobjects = 256;

// The location of a virtual base is: dup, deref, N, minus, deref, plus. This returns that N, which
// says how far before the vtable's address the distance to the base is stored.
std::optional<uint64_t> BaseDistanceOffsetOf(std::span<const Dwarf_Op> ops) {
  if (ops.size() != 6 || ops[0].atom != DW_OP_dup || ops[1].atom != DW_OP_deref ||
      ops[3].atom != DW_OP_minus || ops[4].atom != DW_OP_deref || ops[5].atom != DW_OP_plus) {
    return std::nullopt;
  }
  const Dwarf_Op& number = ops[2];
  if (number.atom >= DW_OP_lit0 && number.atom <= DW_OP_lit31) return number.atom - DW_OP_lit0;
  if (number.atom >= DW_OP_const1u && number.atom <= DW_OP_consts) return number.number;
  return std::nullopt;
}

// `member` comes with the offset of the struct around it, and leaves with its own.
void AddMemberOffset(Dwarf_Die& die, Member& member) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&die, DW_AT_data_member_location, &attribute) == nullptr) return;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(&attribute, &ops, &count) != 0) count = 0;
  if (count == 1 && ops[0].atom == DW_OP_plus_uconst) {
    member.offset += ops[0].number;
  } else if (const std::optional<uint64_t> bytes_before = BaseDistanceOffsetOf({ops, count})) {
    member.virtual_bases.push_back({member.offset, *bytes_before});
    member.offset = 0;
  } else {
    member.has_known_offset = false;
  }
}

void AddBitOffset(Dwarf_Die& die, Member& member) {
  member.bits = NumberOf(die, DW_AT_bit_size).value_or(0);
  uint64_t low_bit = NumberOf(die, DW_AT_data_bit_offset).value_or(0);
  if (member.bits == 0) {
    member.offset += low_bit / 8;
    return;
  }
  // DW_AT_bit_offset, from before DWARF 4, counts from the most significant bit.
  if (const auto from_top = NumberOf(die, DW_AT_bit_offset)) {
    const uint64_t unit_bytes = NumberOf(die, DW_AT_byte_size).value_or(member.type.bytes());
    low_bit = 8 * unit_bytes - *from_top - member.bits;
  }
  member.offset += low_bit / 8;
  member.low_bit = low_bit % 8;
}

bool IsStoredInObject(Dwarf_Die& die) {
  return dwarf_tag(&die) == DW_TAG_inheritance ||
         (dwarf_tag(&die) == DW_TAG_member && dwarf_hasattr(&die, DW_AT_declaration) == 0);
}

// An object and the bases in it, which C++ calls subobjects, with the names that each declares.
class ClassLayout {
 public:
  struct Declaration {
    Member member;
    size_t subobject = 0;
    // This is false for a function, a static member, an enumerator or a using-declaration. Those
    // still hide a base's name.
    bool is_data = false;
    // For a using-declaration this is the entry that it imports, and otherwise its own.
    Dwarf_Die entry{};
  };
  using Found = std::vector<const Declaration*>;

  explicit ClassLayout(const SourceType& record) : subobjects_{{record.name()}} {
    Read({.type = record}, 0, 0);
  }

  const std::vector<Declaration>& declarations() const { return declarations_; }
  bool has_bases() const { return subobjects_.size() > 1; }

  std::string QualifiedName(const Declaration& declaration) const {
    return subobjects_[declaration.subobject].qualifier + declaration.member.name;
  }

  // Returns the declarations of the name that no other hides, as seen from one subobject.
  Found Find(std::string_view name, size_t from) const {
    Found all;
    for (const Declaration& one : declarations_) {
      if (one.member.name == name && (one.subobject == from || IsBaseOf(one.subobject, from)))
        all.push_back(&one);
    }
    Found visible;
    for (const Declaration* one : all) {
      const auto hides = [&](const Declaration* other) {
        return IsBaseOf(one->subobject, other->subobject);
      };
      if (std::ranges::any_of(all, hides)) continue;
      // A using-declaration stands for the member of a base that it imports.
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
    for (size_t subobject = 0; subobject < subobjects_.size(); ++subobject) {
      const std::string_view own = subobjects_[subobject].name;
      if (own.substr(0, own.find('<')) == name && (subobject == from || IsBaseOf(subobject, from)))
        found.push_back(subobject);
    }
    if (found.size() == 1) return found[0];
    if (found.empty()) return Fail("{} has no base \"{}\".", subobjects_[from].name, name);
    return Fail("{} has {} as a base more than once. Name the class between them first.",
                subobjects_[from].name, name);
  }

 private:
  // The object itself, which is first, or one of its bases.
  struct Subobject {
    std::string name;
    std::string qualifier;   // "Middle::Top::"
    std::set<size_t> bases;  // at any depth
  };

  bool IsBaseOf(size_t base, size_t subobject) const {
    return subobjects_[subobject].bases.contains(base);
  }

  // Adds the declarations of `whole`, which is the subobject itself or a nameless member of it.
  void Read(const Member& whole, size_t subobject, int depth) {
    const std::optional<Dwarf_Die> found = whole.type.Definition();
    if (!whole.type.is_record() || !found || depth == kMaxBaseDepth) return;
    Dwarf_Die definition = *found;
    const bool is_union = dwarf_tag(&definition) == DW_TAG_union_type;
    const void* last = nullptr;
    ForEachChild(definition, [&](Dwarf_Die& die) {
      if (IsStoredInObject(die)) last = die.addr;
    });
    ForEachChild(definition, [&](Dwarf_Die& die) {
      ++entries_;
      if (declarations_.size() >= kMaxDeclarations || entries_ > kMaxDeclarations * kMaxBaseDepth)
        return;
      if (!IsStoredInObject(die)) return AddOtherName(die, subobject);
      if (FlagOf(die, DW_AT_artificial)) return;
      Member member = whole;
      member.name = TextOf(die, DW_AT_name);
      member.type = whole.type.TypeOf(die);
      member.is_last = whole.is_last && (is_union || die.addr == last);
      AddMemberOffset(die, member);
      if (dwarf_tag(&die) == DW_TAG_inheritance) return AddBase(die, member, subobject, depth);
      if (member.name.empty()) return Read(member, subobject, depth + 1);
      AddBitOffset(die, member);
      declarations_.push_back({std::move(member), subobject, true, die});
    });
  }

  void AddOtherName(Dwarf_Die die, size_t subobject) {
    // A template's parameter is no member.
    if (dwarf_tag(&die) == DW_TAG_template_value_parameter) return;
    std::vector<Dwarf_Die> declared = DeclaredBy(die);
    // A huge enum would leave no room for the members after it.
    declared.resize(std::min(declared.size(), kMaxEnumeratorsOfMember));
    for (Dwarf_Die& one : declared)
      declarations_.push_back({{std::string(TextOf(one, DW_AT_name))}, subobject, false, one});
  }

  // A virtual base is there once, however many classes name it.
  void AddBase(Dwarf_Die& inheritance, const Member& base, size_t derived, int depth) {
    const std::optional<Dwarf_Die> definition = base.type.Definition();
    if (!definition || subobjects_.size() == kMaxSubobjects) return;
    size_t subobject = subobjects_.size();
    if (NumberOf(inheritance, DW_AT_virtuality).value_or(0) != DW_VIRTUALITY_none)
      subobject = virtual_subobjects_.try_emplace(definition->addr, subobject).first->second;
    if (subobject == subobjects_.size()) {
      subobjects_.push_back(
          {base.type.name(), subobjects_[derived].qualifier + base.type.name() + "::"});
      Read(base, subobject, depth + 1);
    }
    const std::set<size_t> inherited = subobjects_[subobject].bases;
    subobjects_[derived].bases.insert(inherited.begin(), inherited.end());
    subobjects_[derived].bases.insert(subobject);
  }

  std::vector<Subobject> subobjects_;
  std::map<const void*, size_t> virtual_subobjects_;
  std::vector<Declaration> declarations_;
  // This count bounds the work on damaged debug info, whose types may contain themselves.
  size_t entries_ = 0;
};

}  // namespace

std::vector<Member> MembersOf(const SourceType& record) {
  const ClassLayout layout(record);
  std::vector<Member> members;
  for (const ClassLayout::Declaration& declaration : layout.declarations()) {
    if (!declaration.is_data) continue;
    Member member = declaration.member;
    const bool needs_qualifier =
        layout.has_bases() && layout.Find(member.name, 0) != ClassLayout::Found{&declaration};
    if (needs_qualifier) member.name = layout.QualifiedName(declaration);
    members.push_back(std::move(member));
  }
  return members;
}

Result<std::optional<Member>> FindMember(const SourceType& record, std::string_view name) {
  const ClassLayout layout(record);
  size_t subobject = 0;
  for (size_t end = name.find("::"); end != std::string_view::npos; end = name.find("::")) {
    PMUD_ASSIGN(subobject, layout.FindBase(name.substr(0, end), subobject));
    name.remove_prefix(end + 2);
  }
  const ClassLayout::Found found = layout.Find(name, subobject);
  if (found.empty()) return std::optional<Member>();
  if (found.size() == 1 && found[0]->is_data) return std::optional(found[0]->member);
  if (std::ranges::none_of(found, &ClassLayout::Declaration::is_data)) {
    Dwarf_Die entry = found[0]->entry;
    const bool is_enumerator = dwarf_tag(&entry) == DW_TAG_enumerator;
    return Fail("\"{}\" is {}, so it is not in the object.", layout.QualifiedName(*found[0]),
                is_enumerator ? "an enumerator" : "a function or a static member");
  }
  std::vector<std::string> choices;
  for (const ClassLayout::Declaration* one : found) choices.push_back(layout.QualifiedName(*one));
  return Fail("\"{}\" is ambiguous in {}. Write one of {}.", name, record.name(), Several(choices));
}

std::optional<Dwarf_Die> FindMemberOutsideObject(const SourceType& record, std::string_view name) {
  const ClassLayout layout(record);
  const ClassLayout::Found found = layout.Find(name, 0);
  if (found.size() != 1 || found[0]->is_data) return std::nullopt;
  return found[0]->entry;
}

}  // namespace pmud
