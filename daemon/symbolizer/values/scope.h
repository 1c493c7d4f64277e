// The names that the program has at a site: its arguments, its variables and its result.
#pragma once

#include <optional>
#include <string>
#include <vector>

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
  const std::vector<Variable>& parameters() const { return parameters_; }
  // Parameters, locals and the file's own variables, innermost first.
  const std::vector<Variable>& variables();
  Object Read(const Variable& variable);

  // argN: an argument of a marker, or else one of those that go in integer registers.
  Result<Operand> Argument(uint32_t number);

  // Typed by the debug info. Where that says that it is no number, it is missing.
  Operand Retval();
  static Number RetvalRegister();

 private:
  Number MarkerOperand(uint32_t number);

  const ValueSite& site_;
  StepBuilder& steps_;
  std::vector<Variable> parameters_;
  std::optional<Dwarf_Die> go_result_;
  std::optional<std::vector<Variable>> variables_;
};

}  // namespace pmud
