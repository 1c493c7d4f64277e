// The names that the program has at a site: its arguments, its variables and its result.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "symbolizer/values/locations/convention.h"
#include "symbolizer/values/objects/object.h"
#include "symbolizer/values/locations/site.h"

namespace pmud {

class Scope {
 public:
  Scope(const ValueSite& site, OpBuilder& steps);

  struct Variable {
    std::string name;
    Dwarf_Die die;  // the one that has its location here, if any does
  };
  bool has_debug_info() const { return !site_.scopes.empty() && !lacks_types_; }
  // It has none that describes values, though it has lines.
  bool lacks_types() const { return lacks_types_; }
  // Set if it has none because that could not be read.
  const std::optional<UnreadDebugInfo>& unread() const { return unread_; }
  const std::vector<Variable>& parameters() const { return parameters_; }
  Object Read(const Variable& variable);

  // What the source means by `name` here, if that is the name of a local, a parameter or one of the
  // source file's global variables.
  std::optional<Result<Operand>> Find(std::string_view name);
  // The same for any other name, such as a member's. Those give way to pmud's own names.
  std::optional<Result<Operand>> FindFurtherOut(std::string_view name);
  // The variables that Find knows.
  std::vector<std::string> Names() const;

  // argN: an argument of a marker, or else one of those that go in integer registers.
  Result<Operand> Argument(uint32_t number);

  // Typed by the debug info. Where that says that it is no number, it is missing.
  Operand Retval();
  static Number RetvalRegister();

  // Why the arguments that were asked for so far may be wrong. Empty if there is no such reason.
  const std::string& doubt() const { return doubt_; }

 private:
  Number MarkerOperand(uint32_t number);
  Number DefaultArgument(uint32_t number);
  const Convention& convention();
  Number VariableArgument(uint32_t number);

  // From the innermost to the function, or to the inlined call, that the site is in.
  std::vector<Dwarf_Die> Blocks() const;
  std::optional<Result<Operand>> FindInClassesAndFunctions(std::string_view name);
  // `object` is null where there is none.
  std::optional<Result<Operand>> FindInClass(const SourceType& record, std::string_view name,
                                             const std::function<Object()>& object);
  std::optional<SourceType> TypeOfThis() const;
  Object This();
  Result<Operand> ValueOf(Dwarf_Die entry, std::string_view name);

  const ValueSite& site_;
  OpBuilder& steps_;
  std::vector<Variable> parameters_;
  std::optional<Dwarf_Die> go_result_;
  std::optional<UnreadDebugInfo> unread_;
  std::optional<Convention> convention_;
  std::optional<std::vector<Dwarf_Die>> enclosing_;  // slow to find
  bool lacks_types_ = false;
  std::string doubt_;
};

}  // namespace pmud
