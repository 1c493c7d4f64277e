// The names that the program has at a site: its arguments, its variables and its result.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/symbolizer/values/convention.h"
#include "daemon/symbolizer/values/operand.h"
#include "daemon/symbolizer/values/site.h"

namespace pmud {

class Scope {
 public:
  Scope(const ValueSite& site, StepBuilder& steps);

  struct Variable {
    std::string name;
    Dwarf_Die die;  // the one that has its location here, if any does
  };
  bool has_debug_info() const { return !site_.scopes.empty(); }
  // Set if it has none because that could not be read.
  const std::optional<UnreadDebugInfo>& unread() const { return unread_; }
  const std::vector<Variable>& parameters() const { return parameters_; }
  Object Read(const Variable& variable);

  // The variable that the source means by `name` here: a local, a parameter, a member that hides a
  // global, or one of the source file's globals.
  std::optional<Result<Operand>> Find(std::string_view name);
  std::optional<Result<Operand>> MemberOfThis(std::string_view name);
  // All that Find knows.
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
  std::vector<Variable> Locals() const;
  std::vector<Dwarf_Die> Globals() const;
  Result<Dwarf_Die> Nearest(const std::vector<Dwarf_Die>& globals, std::string_view name) const;

  const ValueSite& site_;
  StepBuilder& steps_;
  std::vector<Variable> parameters_;
  std::optional<Dwarf_Die> go_result_;
  std::optional<UnreadDebugInfo> unread_;
  std::optional<Convention> convention_;
  std::string doubt_;
};

}  // namespace pmud
