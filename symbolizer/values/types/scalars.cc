#include "symbolizer/values/types/scalars.h"

#include <set>

#include "symbolizer/values/types/library_types.h"
#include "symbolizer/values/types/members.h"

namespace pmud {
namespace {

constexpr size_t kMaxScalars = 64;
// This bounds the work on damaged debug info, whose types may contain themselves.
constexpr int kMaxVisitedTypes = 512;

class ScalarFinder {
 public:
  // Returns false if the type cannot be taken apart.
  bool Add(const SourceType& type, Scalar place) {
    if (++visited_ > kMaxVisitedTypes || scalars_.size() > kMaxScalars) return false;
    if (type.is_array()) return AddElements(type, place);
    if (type.is_record()) return AddMembers(type, place);
    place.bytes = type.bytes();
    if (place.bytes == 0) return type.is_of_rust();
    place.is_float = type.encoding() == DW_ATE_float || type.is_complex();
    place.is_one_bit = type.encoding() == DW_ATE_boolean;
    if (type.is_complex()) {
      place.bytes /= 2;
      scalars_.push_back(place);
      place.offset += place.bytes;
    }
    scalars_.push_back(place);
    return true;
  }

  std::vector<Scalar> Take() { return std::move(scalars_); }

 private:
  bool AddElements(const SourceType& array, Scalar place) {
    if (array.is_vector()) return false;
    const uint64_t stride = array.Target().bytes();
    if (array.bytes() > stride) place.is_in_long_array = true;
    for (uint64_t at = 0; stride > 0 && at < array.bytes(); at += stride) {
      if (!Add(array.Target(), place)) return false;
      place.offset += stride;
    }
    return true;
  }

  bool AddMembers(const SourceType& record, Scalar place) {
    if (!record.Definition()) return false;
    const uint64_t start = place.offset;
    for (const Member& member : MembersOf(record)) {
      place.offset = start + member.offset;
      if (member.bits > 0) {
        const uint64_t bytes = (member.low_bit + member.bits + 7) / 8;
        scalars_.push_back({.offset = place.offset, .bytes = bytes, .is_bit_field = true});
      } else if (!Add(member.type, place)) {
        return false;
      }
    }
    return true;
  }

  std::vector<Scalar> scalars_;
  int visited_ = 0;
};

bool IsTemplateInstance(Dwarf_Die function) {
  return TextOf(function, DW_AT_name).find('<') != std::string_view::npos;
}

// GCC does not say how a class is passed, but it lists the functions that decide that.
class TrivialityFinder {
 public:
  std::optional<bool> IsTrivial(const SourceType& type) {
    if (++visited_ > kMaxVisitedTypes) return std::nullopt;
    if (type.is_array()) return IsTrivial(type.Target());
    if (!type.is_record()) return true;
    if (IsCxxString(type)) return false;
    std::optional<Dwarf_Die> definition = type.Definition();
    if (!definition) return std::nullopt;
    if (const std::optional<Dwarf_Word> named = NumberOf(*definition, DW_AT_calling_convention))
      return *named == DW_CC_pass_by_value;

    Findings findings;
    ForEachChild(*definition, [&](Dwarf_Die& child) { Look(child, type, findings); });
    if (findings.has_code || (findings.has_deleted_copy && !findings.has_usable_copy)) return false;
    for (const Signature signature : findings.written) {
      if (!findings.defaulted.contains(signature)) return false;
    }
    // With constraints, a class may have both forms of one function, and the debug info does not
    // say which holds. In libstdc++'s optional, it is the defaulted one if the value is trivial.
    if (!findings.written.empty() && !type.name().starts_with("_Optional_base<"))
      return std::nullopt;
    if (findings.has_unknown_member) return std::nullopt;
    return true;
  }

 private:
  // The type of the parameter of a copy or move constructor. It is null for the destructor.
  using Signature = const void*;

  struct Findings {
    // Those that the source spells out, and those that the compiler makes.
    std::set<Signature> written;
    std::set<Signature> defaulted;
    bool has_code = false;
    bool has_deleted_copy = false;
    bool has_usable_copy = false;
    bool has_unknown_member = false;
  };

  // Whether the function's only parameter, besides `this`, is a reference to its own class.
  static bool TakesOwnClass(Dwarf_Die function, const SourceType& type) {
    std::vector<SourceType> parameters;
    ForEachChild(function, [&](Dwarf_Die& child) {
      if (dwarf_tag(&child) == DW_TAG_formal_parameter && !FlagOf(child, DW_AT_artificial))
        parameters.push_back(type.TypeOf(child));
    });
    return parameters.size() == 1 && parameters[0].is_reference() &&
           parameters[0].Target().name() == type.name();
  }

  static Signature SignatureOf(Dwarf_Die function) {
    Signature signature = nullptr;
    ForEachChild(function, [&](Dwarf_Die& child) {
      if (dwarf_tag(&child) != DW_TAG_formal_parameter || FlagOf(child, DW_AT_artificial)) return;
      if (const std::optional<Dwarf_Die> type = ReferenceOf(child, DW_AT_type))
        signature = type->addr;
    });
    return signature;
  }

  static void LookAtFunction(Dwarf_Die& function, const SourceType& type, Findings& findings) {
    const std::string_view name = TextOf(function, DW_AT_name);
    const std::string class_name = type.name();
    const bool copies = name == class_name.substr(0, class_name.find('<')) &&
                        !IsTemplateInstance(function) && TakesOwnClass(function, type);
    if (!copies && !name.starts_with('~')) return;
    if (FlagOf(function, DW_AT_deleted)) {
      if (copies) findings.has_deleted_copy = true;
      return;
    }
    if (copies) findings.has_usable_copy = true;
    const bool is_compilers = FlagOf(function, DW_AT_artificial) ||
                              NumberOf(function, DW_AT_defaulted) == DW_DEFAULTED_in_class;
    (is_compilers ? findings.defaulted : findings.written).insert(SignatureOf(function));
  }

  void Look(Dwarf_Die& child, const SourceType& type, Findings& findings) {
    const int tag = dwarf_tag(&child);
    if (NumberOf(child, DW_AT_virtuality).value_or(0) != DW_VIRTUALITY_none)
      findings.has_code = true;
    if (tag == DW_TAG_subprogram) LookAtFunction(child, type, findings);
    const bool is_stored =
        tag == DW_TAG_inheritance || (tag == DW_TAG_member && !FlagOf(child, DW_AT_declaration));
    if (!is_stored || findings.has_code) return;
    const std::optional<bool> is_trivial = IsTrivial(type.TypeOf(child));
    if (!is_trivial) findings.has_unknown_member = true;
    if (is_trivial == false) findings.has_code = true;
  }

  int visited_ = 0;
};

}  // namespace

std::optional<std::vector<Scalar>> ScalarsOf(const SourceType& type) {
  ScalarFinder finder;
  if (!finder.Add(type, {})) return std::nullopt;
  return finder.Take();
}

std::optional<bool> IsTrivialForCalls(const SourceType& type) {
  return TrivialityFinder().IsTrivial(type);
}

}  // namespace pmud
