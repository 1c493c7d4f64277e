// Finds every instruction by which a call can leave a function. With -r each of them gets a probe,
// which is how pmud sees a return without touching the program's stack.
//
// The exits are the function's returns and its tail jumps. They may be in its cold fragments too,
// and in any other function that it jumps into the middle of. There are two ways to go wrong:
//
//   - A probe on a byte that is not an instruction corrupts the program. So the search traces the
//     flow of control from the entry. It takes in code that no direct branch reaches, such as a
//     case or a catch block, only if the function has a switch or landing pads that could lead
//     there, and the bytes all decode. SiteCheck then confirms each exit.
//   - A call that leaves by an exit that was missed would be reported as unwound. So a function
//     with code that the search does not understand is refused.
//
// This class keeps what the searches in one file share. exit_search.h has the search itself.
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

class ExitFinder {
 public:
  // Whether the unwind information says that the function has a frame at an address.
  using HasFrame = std::function<bool(Address)>;

  ExitFinder(const ElfFile& file, const SymbolTable& table, Relocations& relocations,
             SiteCheck& check, SitePlanner& sites, HasFrame has_frame);

  // If the exits cannot all be probed, the result has none, and its `refusal` says why. A search
  // decodes the whole function, so its result is kept for later traces.
  const sym::Body& Find(Address start);

 private:
  class Search;

  const ElfFile& file_;
  const SymbolTable& table_;
  Relocations& relocations_;
  SiteCheck& check_;
  SitePlanner& sites_;
  HasFrame has_frame_;
  std::map<Address, GotEntry> got_;
  const LandingPads landing_pads_;
  std::multimap<std::string_view, Address> cold_fragments_;  // By their function's symbol.
  std::map<Address, sym::Body> found_;
};

}  // namespace pmud
