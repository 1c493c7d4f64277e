// The search for one function's exits. body_planner.h says what it is for.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "symbolizer/sites/exit_finder.h"
#include "symbolizer/sites/hardened_exits.h"
#include "symbolizer/sites/jump_tables.h"

namespace pmud {

// What the instructions since the last branch say about an indirect jump that follows them.
struct StraightRun {
  std::set<uint32_t> sums;  // registers that were added to
  std::optional<Address> table;
  bool releases_stack = false;

  void Add(const Instruction& instruction) {
    if (instruction.adds_to) sums.insert(*instruction.adds_to);
    if (instruction.table) table = instruction.table;
    releases_stack = releases_stack || instruction.releases_stack;
  }
};

class BodyPlanner::Search {
 public:
  Search(BodyPlanner& planner, sym::Body& body)
      : planner_(planner), table_(planner.table_), body_(body) {}

  Result<> Run(Address start);

 private:
  // In exit_search.cc: following the flow of control.
  std::optional<Instruction> At(Address address) const;
  const Extent* OwnExtent(Address address) const;
  Result<> Enter(Address address);
  Result<> FollowAll();
  Result<> Follow(Address at);
  Result<bool> Note(const Instruction& instruction, Extent extent, const StraightRun& run);
  Result<bool> NoteCall(const Instruction& call, Extent extent);
  std::optional<DisguisedExit> DisguiseOf(const Instruction& instruction) const;
  Result<> NoteDisguised(Instruction site, const DisguisedExit& disguised, Extent extent,
                         const StraightRun& run);
  Result<sym::Exit*> AddExit(const Instruction& instruction, sym::Exit::Kind kind);
  Result<> AddJump(const Instruction& instruction, const Sum& destination, bool loads);
  bool IsEntry(Address address) const;
  bool HasSize(Extent extent) const;
  bool IsNamedEntry(Address address) const;
  Result<> NoteJump(const Instruction& jump, Extent extent, const StraightRun& run);
  Result<> EnterThunk(Address thunk);
  Result<> NoteIndirectJump(const Instruction& jump, Extent extent, const StraightRun& run);
  Result<> AddIndirectJump(const Instruction& jump, Extent extent);
  Result<> ConfirmExits();

  // In hidden_code.cc: finding the code that no direct branch leads to.
  Result<> EnterColdParts(const Symbol& function);
  bool MayBeCase(Address target, TableForm form);
  std::vector<Address> ReadTable(Address table);
  Result<> EnterTableTargets();
  Result<> ProbeSwitchesWithoutTable();
  bool IsFilling(Extent gap) const;
  static bool HasAny(const std::set<Address>& addresses, Extent span);
  bool HoldsData(Extent gap);
  bool Decodes(Extent gap) const;
  bool IsCode(Extent gap);
  Address SkipDisguise(Extent gap) const;
  bool HasHiddenEntries(Extent extent) const;
  Result<> CheckReferencedGaps(Extent extent);
  Result<> FillGaps(Extent extent);

  BodyPlanner& planner_;
  const SymbolTable& table_;
  sym::Body& body_;
  std::optional<Address> head_;
  std::string_view name_;  // that its pieces' symbols begin with
  Extent first_;
  std::map<Address, Extent> extents_;  // by their start
  std::vector<Extent> in_order_;
  std::vector<Address> pending_;
  std::map<Address, Address> seen_;  // the start and the end of each instruction
  std::vector<Address> exits_;
  std::set<Address> data_;
  std::set<Address> loaded_;  // those of data_ that it surely reads
  std::set<Address> read_tables_;
  std::set<Address> unnamed_targets_;  // of tail jumps, which may be to its own cold part
  std::set<Address> disguises_;        // where each goes on after its first instruction
  std::vector<std::pair<Instruction, Extent>> frameless_switches_;
  bool has_table_ = false;
  bool has_call_ = false;
  bool may_switch_ = false;
};

}  // namespace pmud
