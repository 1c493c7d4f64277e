// Chooses the windows: the runs of instructions that are displaced into stubs.
//
// For one instruction it tries these, and takes the first that works:
//
//   1. Five bytes around it that nothing enters.
//   2. A longer form of the window just before it.
//   3. The same two with jumps entering them. Those jumps are displaced too, and their copies lead
//      to the copies in the stub. If only such jumps lead to it, no byte of its own is needed.
//   4. Two bytes, for a short jump to a hop. That is a long jump which is written into padding
//      nearby, or into the spare bytes of a window that is made for the purpose.
//   5. Five bytes that end with a call. The stub pushes the original return address.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "common/result.h"
#include "symbolizer/patches/code_map.h"

namespace pmud {

struct PlannedWindow {
  Extent extent;
  // The length of the jump at its start, or 0 if it needs none.
  size_t jump_bytes = 0;
  // Where a short jump leads.
  Address hop = 0;
  // It only reserves padding for another window's hop.
  bool is_padding = false;

  // The daemon may die between any two writes, so each must be safe with only those before it.
  // These say in which stage the hop and the jump are written.
  int hop_stage = 0;
  int stage = 0;
  // After this stage nothing runs the window's original bytes. It is unset during its planning.
  std::optional<int> last_stage;
};

using WindowsByStart = std::map<Address, PlannedWindow>;

class WindowPlanner {
 public:
  // No window will have any byte that is `taken`.
  WindowPlanner(CodeMap& code, bool spares_calls, const std::vector<Extent>& taken);

  // Returns the instruction that is to have the hook for this one.
  Address PlaceForHook(Address address);
  // Makes sure that a window has the instruction. If that fails, nothing has changed.
  Result<> Displace(Address address);

  const WindowsByStart& windows() const { return windows_; }

 private:
  using Instructions = std::vector<const MappedInstruction*>;
  enum class Calls { kStay, kMayBeLast };

  // `depth` is how many further rounds of entering jumps may be displaced. These return the stage
  // after which the instruction runs only from its stub.
  std::optional<int> Cover(const MappedInstruction& instruction, int depth);
  std::optional<int> CoverWithJump(const MappedInstruction& instruction, size_t jump_bytes,
                                   int depth, Calls calls);
  std::optional<int> ExtendWindowBefore(const MappedInstruction& instruction, int depth);
  std::optional<int> AddWindow(const Instructions& instructions, size_t jump_bytes, int depth);
  std::optional<int> CoverEntries(const Instructions& instructions, Extent window, int depth);

  Instructions RunFrom(const MappedInstruction& first, const MappedInstruction& wanted,
                       size_t min_bytes, Calls calls);
  bool MayDisplace(const MappedInstruction& instruction);
  bool AddHop(PlannedWindow& window);
  bool IsFreePadding(Address start);

  const PlannedWindow* WindowAround(Address address) const;
  void Store(const PlannedWindow& window);
  void RollBack(size_t change_count);

  CodeMap& code_;
  const bool spares_calls_;
  std::vector<Address> taken_bytes_;  // Sorted.
  WindowsByStart windows_;
  // What each change to windows_ replaced, so that a failed attempt can be undone.
  std::vector<std::pair<Address, std::optional<PlannedWindow>>> changes_;
};

}  // namespace pmud
