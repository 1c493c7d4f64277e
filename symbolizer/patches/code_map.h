// The instructions of a file as patching sees them: which can run from a stub, and what enters
// each.
//
// The code from one function start to the next is decoded when it is first asked about.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "symbolizer/elf/relocations.h"
#include "symbolizer/patches/restartable_sequences.h"
#include "symbolizer/patches/side_entries.h"

namespace pmud {

struct MappedInstruction {
  enum class Kind : uint8_t {
    kPlain,  // Its copy is the same, but for any distance from the pc.
    kJump,
    kConditionalJump,
    kDirectCall,
    kEndBranch,  // endbr64
    // One byte of the padding after a jump or a return, which never runs.
    kUnusedByte,
    // It has to stay where it is, as a system call or a trap does.
    kFixed,
  };

  Address address = 0;
  // What a direct jump or call leads to, or the operand that is relative to the pc. Otherwise 0.
  Address target = 0;
  uint8_t length = 0;
  Kind kind = Kind::kPlain;
  // Where in the instruction that operand's distance is, or 0.
  uint8_t distance_at = 0;
  // The low four bits of a conditional jump's opcode.
  uint8_t condition = 0;
  bool falls_through = true;
  // Some path is known to lead here. Other bytes may be data that only looks like code.
  bool is_reached = false;

  Address end() const { return address + length; }
};

// What leads to an instruction, besides the one before it.
struct Entries {
  // Something does that cannot be changed, such as a return or a jump table.
  bool has_fixed = false;
  std::vector<Address> jumps;

  bool empty() const { return !has_fixed && jumps.empty(); }
};

class CodeMap {
 public:
  CodeMap(const ElfFile& file, const SymbolTable& table, Relocations& relocations,
          SideEntries& entries)
      : file_(file),
        table_(table),
        relocations_(relocations),
        entries_(entries),
        sequences_(file, relocations) {}

  // These return null if there is none. The pointers stay valid.
  const MappedInstruction* InstructionAround(Address address);
  const MappedInstruction* InstructionAt(Address address);
  const MappedInstruction* Before(const MappedInstruction& instruction);
  const MappedInstruction* After(const MappedInstruction& instruction);

  const Entries& EntriesOf(const MappedInstruction& instruction);
  // Whether a jump leads into its middle, as one may to skip a prefix.
  bool IsEnteredInside(const MappedInstruction& instruction);

 private:
  struct Range {
    std::vector<MappedInstruction> instructions;
    // Where the range's own direct jumps and calls lead, and where they are. Sorted.
    std::vector<PossibleBranch> branches;
    // It computes where to jump, or has unknown landing pads, so any instruction may be entered.
    bool is_opaque = false;
  };

  Range* RangeAround(Address address);
  Range Decode(Extent extent);
  bool RecoverComputedJumps(const Range& range, Extent extent);
  void MarkReached(Range& range) const;
  bool MayBeEntered(const Range& range, Address address) const;
  void AddBranchesTo(Address address, Entries& entries);

  const ElfFile& file_;
  const SymbolTable& table_;
  Relocations& relocations_;
  SideEntries& entries_;
  const RestartableSequences sequences_;
  std::map<Address, Range> ranges_;
  // Most questions are about the same range as the one before.
  Extent last_extent_;
  Range* last_range_ = nullptr;
  std::map<Address, Entries> known_entries_;
};

}  // namespace pmud
