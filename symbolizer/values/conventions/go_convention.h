// Finds a Go function's parameters and results by the rules of Go's internal ABI.
//
// The debug info has no location for a result at the return, and in optimised code it often lacks
// one for a parameter at the entry. But it lists them in order, and their types decide the rest.
//
// It leaves out a generic function's dictionary, and in some releases the parameters without a
// name. So the list is checked against the size of the arguments, which Go's own table has.
#pragma once

#include <optional>
#include <vector>

#include "symbolizer/values/locations/site.h"
#include "symbolizer/values/locations/storage.h"

namespace pmud {

class GoConvention {
 public:
  struct Variable {
    Dwarf_Die die;
    // The registers that it is in. If it has none, it is this far into the arguments on the stack.
    std::optional<Storage> registers;
    uint64_t stack_offset = 0;
  };

  // The site must be the entry of a Go function that has debug info.
  explicit GoConvention(const ValueSite& site);

  const std::vector<Variable>& results() const { return results_; }

  // Returns nothing if only the debug info can tell.
  std::optional<Storage> LocateParameter(Dwarf_Die parameter) const;
  Storage LocateResult(const Variable& result, OpBuilder& ops) const;

 private:
  // Returns whether the parameters, with a dictionary at that index if one is given, are all there
  // are.
  bool Assign(const std::vector<Dwarf_Die>& parameters, const std::vector<Dwarf_Die>& results,
              std::optional<size_t> dictionary_index);

  const ValueSite& site_;
  std::vector<Variable> parameters_;
  std::vector<Variable> results_;
  bool knows_parameters_ = false;
  // Before this many parameters, none that takes a register can have been left out.
  size_t certain_parameters_ = 0;
  bool stack_may_hide_one_ = false;
};

}  // namespace pmud
