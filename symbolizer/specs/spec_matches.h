// Finds what a SPEC means in a module. A SPEC is FILE:WHERE, and this reads the WHERE, which has
// one of these forms:
//
//   parse                 a function, and its inlined copies
//   parse_*               a glob over those
//   parse+0x1c            an instruction in a function
//   0x401a2c              an instruction, by its address
//   parse.c:120           a line of the source
//   usdt:app:query_start  a marker
//
// A match is not yet a site: match_site.h decides whether it can be probed, and where exactly.
#pragma once

#include <string>
#include <vector>

#include "symbolizer/module/module.h"

namespace pmud {

struct SpecMatch {
  enum class Kind { kFunction, kInlined, kInstruction, kMarker };

  Kind kind = Kind::kFunction;
  // The real function that contains the address. Empty if none is known.
  Extent function;
  Address address = 0;
  // That of the function, the inlined function or the marker.
  std::string name;
  // For a line or an instruction, the WHERE that names it.
  std::string where;

  // Each is set only where it applies.
  const Symbol* symbol = nullptr;
  const Marker* marker = nullptr;
  SourceView view;

  // Some calls do not enter here, because the compiler split the function and inlined its head.
  bool is_split = false;
  // The IFUNC that chose this code, or null.
  const Symbol* ifunc = nullptr;
  // Why it cannot be probed, if that is known already.
  std::string refusal;
  // For `pmuclient explain`.
  std::vector<std::string> remarks;

  const std::string& shown_name() const { return where.empty() ? name : where; }
};

struct SpecMatches {
  std::vector<SpecMatch> matches;
  std::vector<std::string> notices;
  // If there are any, the daemon must run these IFUNC resolvers and ask again.
  std::vector<Address> resolvers;
  // If this is not empty, there are no matches: the module takes this symbol from another file.
  std::string import;
};

// Fails if the WHERE means nothing in the module, unless the request says that it is optional.
Result<SpecMatches> FindMatches(Module& module, const sym::Match& request);

SpecMatch MatchOf(Module& module, const Marker& marker);

}  // namespace pmud
