// The names that the traced program has at one site: its arguments, its variables and its result.
//
//   Scope scope(site, ops);
//   const NameLookup size = scope.Find("size");
//   PMUD_ASSIGN(const Operand first, scope.Argument(0));
//
// scope.cc finds arguments and scope_results.cc results, by the calling convention. scope_lookup.cc
// finds names by the rules of the language. The errors are whole sentences without a position.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "expr/compile/operand.h"
#include "symbolizer/values/conventions/go_convention.h"
#include "symbolizer/values/locations/convention.h"
#include "symbolizer/values/locations/site.h"
#include "symbolizer/values/objects/object.h"

namespace pmud {

// This is unset if nothing has the name, so that the search goes on. It holds an error if the name
// means something that cannot be read, which ends the search.
using NameLookup = std::optional<Result<Operand>>;

inline Operand MissingNumber(std::string_view why, OpBuilder& ops) {
  return Number{ops.Missing(why)};
}

class Scope {
 public:
  Scope(const ValueSite& site, OpBuilder& ops);

  struct Variable {
    std::string name;
    // Of the entries that describe the variable, the one that has its location here, if any does.
    Dwarf_Die die;
  };

  bool has_debug_info() const { return !site_.scopes.empty() && !lacks_types_; }
  // The debug info has lines but does not describe values, as with -g1.
  bool lacks_types() const { return lacks_types_; }
  // This is set if there is debug info that pmud could not read.
  const std::optional<UnreadDebugInfo>& unread() const { return unread_; }
  const std::vector<Variable>& parameters() const { return parameters_; }
  Object Read(const Variable& variable);

  // Finds what the source means by `name` here, if a local, a parameter or one of the source file's
  // global variables has that name.
  NameLookup Find(std::string_view name);
  // Finds any other name, such as a member's. pmud's own names, such as pid, hide these.
  NameLookup FindFurtherOut(std::string_view name);
  // Returns the names of the variables that Find knows.
  std::vector<std::string> Names() const;

  // Finds argN. For a function, N counts only the arguments that are not floats.
  Result<Operand> Argument(uint32_t number);

  // The result has the type that the debug info gives it. In Go this is the first result.
  Operand Retval();
  // These are about the results of a Go function. A site that is no such entry has none.
  size_t go_result_count();
  Operand GoResults();
  NameLookup FindGoResult(std::string_view name);
  // The whole register, whatever the debug info says.
  static Number RetvalRegister();

  // Says why the arguments that were asked for so far may be wrong. It is usually empty.
  const std::string& argument_warning() const { return argument_warning_; }

 private:
  void AddParameter(Dwarf_Die declared, const std::vector<Dwarf_Die>& of_this_copy);
  const Convention& convention();
  std::vector<Dwarf_Die> ParameterEntries() const;
  // Returns null unless the site is the entry of a Go function that has debug info.
  const GoConvention* go_convention();
  Object ReadGoResult(size_t index);
  Operand RetvalByType(const SourceType& type);
  NameLookup FindThreadLocal(std::string_view name);
  Result<Operand> ArgumentOfMarker(uint32_t number);
  Number ArgumentByDefaultConvention(uint32_t number);
  Result<Operand> ArgumentByDebugInfo(uint32_t number);
  Number VariadicArgument(uint32_t number);
  Number StackArgument(int64_t offset_at_entry);

  // The blocks that the site is in, from the innermost to its function or its inlined call.
  std::vector<Dwarf_Die> Blocks() const;
  // Those of them whose locals have values. At a function's entry there are none.
  std::vector<Dwarf_Die> BlocksWithLiveLocals() const;
  NameLookup FindInClassesAndFunctions(std::string_view name);
  NameLookup FindInCapturedThis(const Member& captured_this, std::string_view name);
  NameLookup FindInOuterFunction(Dwarf_Die block, std::string_view name);
  // `object` is null if no object of the class is known here.
  NameLookup FindInClass(const SourceType& record, std::string_view name,
                         const std::function<Object()>& object);
  std::optional<SourceType> TypeOfThis() const;
  Object This();
  Result<Operand> ValueOf(Dwarf_Die entry, std::string_view name);

  const ValueSite& site_;
  OpBuilder& ops_;
  std::vector<Variable> parameters_;
  std::optional<UnreadDebugInfo> unread_;
  // These are slow to find, so each is set when it is first needed.
  std::optional<Convention> convention_;
  std::optional<GoConvention> go_convention_;
  std::optional<std::vector<Dwarf_Die>> enclosing_;
  bool lacks_types_ = false;
  std::string argument_warning_;
};

}  // namespace pmud
