#include "symbolizer/dwarf/signature.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>
#include <vector>

#include "common/limits.h"
#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/dwarf/dies.h"

namespace pmud {
namespace {

std::optional<Dwarf_Die> DeclaredTypeOf(Dwarf_Die owner) {
  const std::optional<Dwarf_Die> type = TypeEntryOf(owner);
  if (!type) return std::nullopt;
  return FullDescriptionOf(*type);
}

// Includes the "..." of a variadic function, and the members of a template's pack.
std::vector<Dwarf_Die> ParametersDeclaredBy(Dwarf_Die function) {
  std::vector<Dwarf_Die> parameters;
  const auto add = [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_formal_parameter || tag == DW_TAG_unspecified_parameters)
      parameters.push_back(child);
  };
  ForEachChild(function, [&](Dwarf_Die& child) {
    add(child);
    if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack) ForEachChild(child, add);
  });
  return parameters;
}

std::string JoinedWithSpace(std::string_view left, std::string_view right) {
  return fmt::format("{}{}{}", left, right.empty() ? "" : " ", right);
}

// C builds a declaration from the inside out: each pointer, array or function in a type wraps the
// declarator that has been written so far, which begins as the name.
class CWriter {
 public:
  explicit CWriter(bool is_c) : is_c_(is_c) {}

  std::string Function(Dwarf_Die function, std::string_view declarator) {
    std::vector<std::string> parameters;
    for (Dwarf_Die& parameter : ParametersDeclaredBy(function)) {
      const bool is_rest = dwarf_tag(&parameter) == DW_TAG_unspecified_parameters;
      const std::string name(TextOf(parameter, DW_AT_name));
      parameters.push_back(is_rest ? "..." : Declare(DeclaredTypeOf(parameter), name));
    }
    if (parameters.empty() && is_c_) parameters.emplace_back("void");
    return Declare(DeclaredTypeOf(function),
                   fmt::format("{}({})", declarator, fmt::join(parameters, ", ")));
  }

 private:
  std::string Declare(std::optional<Dwarf_Die> type, const std::string& declarator) {
    if (!type) return JoinedWithSpace("void", declarator);
    if (steps_left_ == 0) return JoinedWithSpace("?", declarator);
    --steps_left_;
    switch (dwarf_tag(&*type)) {
      case DW_TAG_pointer_type:
        return Pointer(*type, '*' + declarator);
      case DW_TAG_reference_type:
        return Pointer(*type, '&' + declarator);
      case DW_TAG_rvalue_reference_type:
        return Pointer(*type, "&&" + declarator);
      case DW_TAG_ptr_to_member_type:
        return Pointer(*type, fmt::format("{}::*{}", ClassOfMember(*type), declarator));
      case DW_TAG_const_type:
        return Qualified(*type, "const", declarator);
      case DW_TAG_volatile_type:
        return Qualified(*type, "volatile", declarator);
      case DW_TAG_restrict_type:
        return Qualified(*type, "restrict", declarator);
      case DW_TAG_atomic_type:
        return Qualified(*type, "_Atomic", declarator);
      case DW_TAG_array_type:
        return Declare(DeclaredTypeOf(*type), declarator + Dimensions(*type));
      case DW_TAG_subroutine_type:
        return Function(*type, declarator);
      default:
        return JoinedWithSpace(Name(*type), declarator);
    }
  }

  static int TagOfTarget(Dwarf_Die type) {
    std::optional<Dwarf_Die> target = DeclaredTypeOf(type);
    return target ? dwarf_tag(&*target) : DW_TAG_invalid;
  }

  std::string Pointer(Dwarf_Die type, const std::string& declarator) {
    const int target = TagOfTarget(type);
    const bool needs_parentheses = target == DW_TAG_array_type || target == DW_TAG_subroutine_type;
    return Declare(DeclaredTypeOf(type), needs_parentheses ? '(' + declarator + ')' : declarator);
  }

  // The qualifier of a pointer follows its star, and any other comes first.
  std::string Qualified(Dwarf_Die type, std::string_view word, const std::string& declarator) {
    const int target = TagOfTarget(type);
    if (target == DW_TAG_pointer_type || target == DW_TAG_restrict_type)
      return Declare(DeclaredTypeOf(type), JoinedWithSpace(word, declarator));
    return JoinedWithSpace(word, Declare(DeclaredTypeOf(type), declarator));
  }

  static std::string Dimensions(Dwarf_Die array) {
    std::string text;
    ForEachChild(array, [&](Dwarf_Die& dimension) {
      std::optional<Dwarf_Word> count = NumberOf(dimension, DW_AT_count);
      if (const auto last = NumberOf(dimension, DW_AT_upper_bound)) count = *last + 1;
      if (text.size() < kMaxNameBytes) text += count ? fmt::format("[{}]", *count) : "[]";
    });
    return text;
  }

  std::string ClassOfMember(Dwarf_Die pointer) const {
    const std::optional<Dwarf_Die> owner = ReferenceOf(pointer, DW_AT_containing_type);
    return owner ? Name(*owner) : "?";
  }

  std::string Name(Dwarf_Die type) const {
    std::string name(TextOf(type, DW_AT_name).substr(0, kMaxNameBytes));
    if (name.empty()) name = "{...}";
    if (!is_c_) return dwarf_tag(&type) == DW_TAG_base_type ? name : QualifierOf(type) + name;
    switch (dwarf_tag(&type)) {
      case DW_TAG_structure_type:
        return "struct " + name;
      case DW_TAG_union_type:
        return "union " + name;
      case DW_TAG_enumeration_type:
        return "enum " + name;
      default:
        return name;
    }
  }

  const bool is_c_;
  // Damaged debug info can have a type that contains itself.
  int steps_left_ = kMaxNesting;
};

// Go and Rust give each type its whole name.
std::string_view WholeTypeName(Dwarf_Die owner) {
  std::optional<Dwarf_Die> type = DeclaredTypeOf(owner);
  const std::string_view name = type ? TextOf(*type, DW_AT_name) : "";
  return name.empty() ? "?" : name.substr(0, kMaxNameBytes);
}

std::string GoSignature(Dwarf_Die function) {
  std::vector<std::string> parameters;
  std::vector<std::string_view> results;
  for (Dwarf_Die& parameter : ParametersDeclaredBy(function)) {
    if (FlagOf(parameter, DW_AT_variable_parameter)) {
      results.push_back(WholeTypeName(parameter));
    } else {
      parameters.push_back(
          JoinedWithSpace(TextOf(parameter, DW_AT_name), WholeTypeName(parameter)));
    }
  }
  std::string result = fmt::format("{}", fmt::join(results, ", "));
  if (results.size() > 1) result = '(' + result + ')';
  return JoinedWithSpace(
      fmt::format("func {}({})", TextOf(function, DW_AT_name), fmt::join(parameters, ", ")),
      result);
}

std::string RustSignature(Dwarf_Die function) {
  std::vector<std::string> parameters;
  for (Dwarf_Die& parameter : ParametersDeclaredBy(function)) {
    const std::string_view name = TextOf(parameter, DW_AT_name);
    parameters.push_back(
        fmt::format("{}: {}", name.empty() ? "_" : name, WholeTypeName(parameter)));
  }
  std::string text =
      fmt::format("fn {}({})", TextOf(function, DW_AT_name), fmt::join(parameters, ", "));
  if (DeclaredTypeOf(function)) text += fmt::format(" -> {}", WholeTypeName(function));
  return text;
}

}  // namespace

bool DescribesParameters(Dwarf_Die function) {
  function = OriginOf(function);
  if (!ParametersDeclaredBy(function).empty() || FlagOf(function, DW_AT_prototyped)) return true;
  Dwarf_Die unit;
  if (dwarf_diecu(&function, &unit, nullptr, nullptr) == nullptr) return false;
  const int language = dwarf_srclang(&unit);
  if (language == DW_LANG_Mips_Assembler) return false;
  if (language == DW_LANG_Go || DeclaredTypeOf(function)) return true;
  // This one takes nothing and returns nothing, unless the unit leaves out all types.
  for (int status = dwarf_child(&unit, &unit); status == 0;
       status = dwarf_siblingof(&unit, &unit)) {
    if (dwarf_tag(&unit) == DW_TAG_base_type) return true;
  }
  return false;
}

std::string SignatureOf(Dwarf_Die function) {
  function = OriginOf(function);
  Dwarf_Die unit;
  const int language = dwarf_srclang(dwarf_diecu(&function, &unit, nullptr, nullptr));
  std::string signature;
  if (language == DW_LANG_Go) {
    signature = GoSignature(function);
  } else if (language == DW_LANG_Rust) {
    signature = RustSignature(function);
  } else {
    const bool is_c = language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
                      language == DW_LANG_C11;
    signature = CWriter(is_c).Function(function, TextOf(function, DW_AT_name));
  }
  if (signature.size() > kMaxNameBytes) signature = signature.substr(0, kMaxNameBytes) + "...";
  return signature;
}

}  // namespace pmud
