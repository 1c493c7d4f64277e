// The search for one function's exits. exit_finder.h says what it is for, and what it guards
// against.
//
// It works through a list of addresses at which code is known to begin. From each it decodes until
// the flow of control ends, adds the destinations of branches to the list, and records the exits.
// When the list is empty, it looks for code that is reached in other ways, which may refill it.
//
// A function's code may lie in several extents: its own, its cold fragments, and other functions
// that it jumps into the middle of.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "symbolizer/sites/exit_finder.h"
#include "symbolizer/sites/hardened_exits.h"
#include "symbolizer/sites/jump_tables.h"

namespace pmud {

// What the instructions since the last branch say about an indirect jump that comes after them:
// whether it belongs to a switch, or is a tail call.
struct JumpClues {
  // The registers to which another was added, as an offset from a jump table would be.
  std::set<uint32_t> added_to;
  std::optional<Address> table;
  bool releases_stack = false;

  void Add(const Instruction& instruction) {
    if (instruction.adds_to) added_to.insert(*instruction.adds_to);
    if (instruction.table) table = instruction.table;
    if (instruction.releases_stack) releases_stack = true;
  }
};

class ExitFinder::Search {
 public:
  Search(ExitFinder& finder, sym::Body& body)
      : finder_(finder), table_(finder.table_), body_(body) {}

  // Adds the exits to the body. The error says why the function is refused.
  Result<> Run(Address start);

 private:
  // Whether the instruction after the current one may run next.
  enum class Path { kGoesOn, kEnds };
  // Whether a Sum gives a jump's destination, or the address from which it is loaded.
  enum class Destination { kComputed, kLoaded };

  struct JumpInExtent {
    Instruction jump;
    Extent extent;
  };

  // exit_search.cc traces the flow of control.
  Result<> CheckEntry(Address start) const;
  std::optional<Instruction> At(Address address) const;
  // The extent of this function that contains the address, or null.
  const Extent* OwnExtent(Address address) const;
  // Queues code for tracing, and takes the extent around it for a part of this function.
  Result<> AddCode(Address address);
  Result<> AddExtent(Extent extent);
  Result<> AddUnlistedCode(Address destination);
  Result<> TracePending();
  Result<> TraceFrom(Address at);
  Result<Path> Visit(const Instruction& instruction, Extent extent, const JumpClues& clues);
  Result<Path> VisitCall(const Instruction& call, Extent extent);
  Result<> VisitJump(const Instruction& jump, Extent extent, const JumpClues& clues);
  Result<> VisitIndirectJump(const Instruction& jump, Extent extent, const JumpClues& clues);
  std::optional<HardenedExit> AsHardenedExit(const Instruction& instruction) const;
  Result<> VisitHardenedExit(Instruction site, const HardenedExit& hardened, Extent extent,
                             const JumpClues& clues);
  Result<> AddExit(const Instruction& instruction, sym::Exit::Kind kind);
  Result<> AddJumpExit(const Instruction& jump, const Sum& sum, Destination destination);
  Result<> AddIndirectJumpExit(const Instruction& jump, Extent extent);
  Result<> AddReturnThunk(Address thunk);
  sym::Exit& last_exit() { return *body_.mutable_exits()->rbegin(); }
  bool IsEntry(Address address) const;
  bool IsNamedEntry(Address address) const;
  bool HasSize(Extent extent) const;
  Result<> ConfirmExits();

  // exit_search_indirect.cc finds the code that no direct branch leads to. A gap is a run of bytes
  // in one of the extents that the tracing has not reached.
  Result<> AddColdFragments(const Symbol& function);
  bool MayBeCase(Address destination, TableForm form);
  std::vector<Address> ReadTable(Address table);
  Result<> AddCasesInOtherExtents();
  Result<> ProbeSwitchesWithoutTable();
  bool IsZeroFilled(Extent gap) const;
  static bool HasAny(const std::set<Address>& addresses, Extent span);
  bool HoldsData(Extent gap);
  bool Decodes(Extent gap) const;
  bool IsCode(Extent gap);
  Address SkipRestOfHardenedExit(Extent gap) const;
  bool MayBeEnteredIndirectly(Extent extent) const;
  Result<> CheckReferencedGaps(Extent extent);
  Result<> TraceGaps(Extent extent);

  ExitFinder& finder_;
  const SymbolTable& table_;
  sym::Body& body_;

  // As in EntrySite. A jump there is a loop, not a new call.
  std::optional<Address> head_;
  // What the symbols of the function's fragments begin with.
  std::string_view name_;

  Extent entry_extent_;
  std::map<Address, Extent> extents_by_start_;
  std::vector<Extent> extents_;  // In the order in which they were found.

  std::vector<Address> pending_;
  std::map<Address, Address> seen_;  // The start and the end of each instruction that was traced.
  std::vector<Address> exits_;

  // The addresses that the code refers to, and those of them that it surely reads as data.
  std::set<Address> referenced_;
  std::set<Address> read_as_data_;
  // Those that it puts into the link register.
  std::set<Address> return_addresses_;
  std::set<Address> tables_read_;
  // Where tail jumps lead to code without a symbol. That may be the function's own cold fragment.
  std::set<Address> unnamed_destinations_;
  // Where each hardened exit goes on after its first instruction.
  std::set<Address> rests_of_hardened_exits_;
  // Jumps that look like those of a switch, but could be tail calls, since there is no frame.
  std::vector<JumpInExtent> frameless_switches_;
  bool has_jump_table_ = false;
  bool has_call_ = false;
  bool may_have_switch_ = false;
};

}  // namespace pmud
