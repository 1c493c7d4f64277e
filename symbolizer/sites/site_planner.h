// Chooses the instruction that gets the probe for a function's entry, or for an address inside it.
//
// The first instruction is the obvious site. But it may be unsafe to probe, or be one that the
// kernel single-steps, which costs several times as much as one that it emulates:
//
//   endbr64        the function's entry: single-stepped
//   push %rbp      the site: emulated
//
// A later instruction serves as well if every call reaches it, once, with its arguments unchanged.
// So the way there must have no branch and change no argument, and nothing else in the file may
// jump into it. That last condition matters: glibc's mempcpy jumps to the second instruction of
// memmove.
//
// The site that this chooses suits any trace. specs/cheaper_site.h may move on from it, for a trace
// that does not need all of the arguments.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "common/result.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/elf/elf_file.h"
#include "symbolizer/names/symbol_table.h"
#include "symbolizer/sites/site_check.h"

namespace pmud {

struct EntrySite {
  Address address = 0;
  // The function jumps back to its entry, so one call may hit more than once.
  bool may_repeat = false;
  // The first instruction that runs once a call, which is where such a jump leads. It is the
  // function's first, or in Go the one after the stack check.
  Address head = 0;
  // By how many bytes the stack grows between the entry and the site.
  int32_t stack_growth = 0;
};

class SitePlanner {
 public:
  // How far into a function Plan moves a probe, unless all that it passes is padding.
  static constexpr uint64_t kMaxMoveBytes = 40;
  // No probe of an entry is further in than this.
  static constexpr uint64_t kMaxDistanceBytes = 128;

  SitePlanner(const ElfFile& file, const SymbolTable& table, const GoTable& go_table,
              Relocations& relocations, SiteCheck& check);

  // Whether a probe may be moved onto a call instruction. On some kernels, a probe there kills a
  // process that has a shadow stack.
  enum class Calls { kMayBeProbed, kAreAvoided };

  // The error is meant to follow the words "cannot probe f: ".
  Result<EntrySite> Plan(Extent function, Calls calls = Calls::kMayBeProbed);

  // A quick test. If it holds, Plan would succeed. If not, Plan may succeed all the same.
  bool HasSafeEntry(Extent function);

  // For an address inside a function, returns that, or the next safe instruction that stands for
  // it.
  Result<Address> PlanInside(Address address);

  // For a probe that would move from `move.start` to `move.end`, near the function's start: whether
  // anything may lead there other than the instructions in between.
  bool HasSideEntry(Extent move, Extent function);

  // Decodes from the previous function start. The result is as that of DecodeFlow.
  std::optional<Instruction> InstructionAround(Address address) const;
  // Whether the code reaches a return with no branch or call before that.
  bool RunsStraightToReturn(Extent code) const;

  // Whether the file has any Go code.
  bool is_go() const { return is_go_; }
  // Whether this address is in Go code, rather than in the C code that is linked with it.
  bool IsGoCode(Address address) const;

 private:
  // An instruction to which the probe could move, unless something else leads there too.
  struct Candidate {
    Instruction instruction;
    // Something other than padding comes before it.
    bool is_after_real_work;
  };

  struct PlanKey {
    Address start;
    Calls calls;

    auto operator<=>(const PlanKey&) const = default;
  };

  Result<EntrySite> Choose(Extent function, Calls calls);
  // Returns nothing outside the function.
  std::optional<Instruction> At(Address address, Extent function) const;
  std::optional<Instruction> AfterGoStackCheck(Extent function) const;
  Address MoveForward(const Instruction& first, Extent function, Calls calls);
  std::vector<Candidate> FindCandidates(const Instruction& first, Extent function,
                                        Calls calls) const;
  bool MayBeCaseLabel(const Candidate& candidate, const Instruction& first, Extent function);

  // The first address in `span` at which control may arrive other than from the instruction before.
  Address FirstSideEntry(Extent span);
  bool JumpsBackTo(Address entry, Extent function) const;
  // Whether no jump leads past the start of `span`, up to and including its end.
  bool IsStraight(Extent span, Extent function);
  bool MayBeReal(const PossibleBranch& branch) const;
  bool HasIndirectJump(Extent function) const;
  // Whether the function takes that address, or refers to a jump table that has it.
  bool IsInJumpTable(Address address, Extent function);
  bool MayJumpIndirectlyInto(Extent span, Extent function);
  bool IsJustPastEntry(Address address) const;
  const std::set<Address>& PointersPastEntries();
  const std::vector<PossibleBranch>& LongBranchesPastEntries();

  const ElfFile& file_;
  const SymbolTable& table_;
  const GoTable& go_table_;
  Relocations& relocations_;
  SiteCheck& check_;
  const bool is_go_;
  std::optional<std::vector<PossibleBranch>> long_branches_;
  std::optional<std::vector<PossibleBranch>> all_long_branches_;
  std::optional<std::set<Address>> pointers_;
  std::map<std::pair<Address, Address>, bool> side_entries_;
  std::map<PlanKey, Result<EntrySite>> plans_;
};

}  // namespace pmud
