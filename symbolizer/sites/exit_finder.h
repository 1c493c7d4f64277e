// Finds every instruction by which a call can leave a function: its returns and its tail jumps, in
// its cold parts too, and in any other function that it jumps into the middle of.
//
// A probe on a byte that is not an instruction corrupts the program, so the search follows the flow
// of control. Code that no direct branch reaches, such as a case or a catch, is taken only where
// the function has a switch or landing pads that could lead there, and the bytes all decode.
// SiteCheck then confirms each exit.
//
// A call that left by an exit that was missed would be reported as unwound. So a function with
// code that the search does not understand is refused.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "proto/symbolizer.pb.h"
#include "symbolizer/elf/got_entries.h"
#include "symbolizer/elf/landing_pads.h"
#include "symbolizer/sites/site_planner.h"

namespace pmud {

class BodyPlanner {
 public:
  // Whether the unwind information says that the function has a frame at an address.
  using HasFrame = std::function<bool(Address)>;

  BodyPlanner(const ElfFile& file, const SymbolTable& table, Relocations& relocations,
              SiteCheck& check, SitePlanner& sites, HasFrame has_frame);

  sym::Body Plan(Address start);

 private:
  class Search;

  const ElfFile& file_;
  const SymbolTable& table_;
  Relocations& relocations_;
  SiteCheck& check_;
  SitePlanner& sites_;
  HasFrame has_frame_;
  std::map<Address, GotSlot> got_;
  const LandingPads landing_pads_;
  std::multimap<std::string_view, Address> cold_parts_;  // by the symbol of their function
};

}  // namespace pmud
