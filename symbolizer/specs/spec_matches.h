// Finds the places in a module that a WHERE means, in each of its forms.
#pragma once

#include <string>
#include <vector>

#include "symbolizer/module/module.h"

namespace pmud {

struct Place {
  enum class Kind { kFunction, kInlined, kInstruction, kMarker };

  Kind kind = Kind::kFunction;
  Extent function;
  Address address = 0;
  std::string name;
  std::string where;  // if that is not the name

  const Symbol* symbol = nullptr;
  const Marker* marker = nullptr;
  SourceView view;
  // Some calls do not enter here, because the compiler split the function and inlined its head.
  bool is_split = false;
  // The IFUNC that chose this code, or null.
  const Symbol* ifunc = nullptr;
  // Why it cannot be probed, if that is known already.
  std::string refusal;
  std::vector<std::string> remarks;

  const std::string& shown_name() const { return where.empty() ? name : where; }
};

struct Places {
  std::vector<Place> places;
  std::vector<std::string> notices;
  // If there are any, they must be run first, and there are no places.
  std::vector<Address> resolvers;
  // If not empty, there are no places either: the module takes this symbol from another file.
  std::string import;
};

// Fails if there is none.
Result<Places> FindPlaces(Module& module, const sym::Match& match);

Place PlaceOf(Module& module, const Marker& marker);

}  // namespace pmud
