#include "symbolizer/python/python_loop.h"

#include <algorithm>
#include <vector>

#include "abi/python.h"
#include "common/bytes.h"
#include "symbolizer/arch/instruction.h"

namespace pmud {
namespace {

// A tail call leads to the start of a function, so code that is jumped into further on is a
// fragment. The loop enters its cold fragment at many places.
void AddFragmentsEnteredFrom(Extent part, const ElfFile& file, const SymbolTable& symbols,
                             std::vector<Extent>& parts) {
  for (Address address = part.start; address < part.end;) {
    const std::optional<Instruction> instruction = DecodeFlow(file.CodeAt(address), address);
    if (!instruction) return;
    address = instruction->end;
    if (instruction->flow != Instruction::Flow::kJump || !instruction->destination) continue;

    const Address destination = *instruction->destination;
    const auto has_destination = [&](const Extent& one) { return one.Contains(destination); };
    if (std::ranges::any_of(parts, has_destination)) continue;
    const Extent entered = symbols.ExtentAround(destination);
    const bool is_fragment = entered.Contains(destination) && destination != entered.start;
    if (is_fragment && symbols.HasUnwindInfo(entered.start)) parts.push_back(entered);
  }
}

}  // namespace

void FindPythonLoop(const ElfFile& file, const SymbolTable& symbols, sym::Python& python) {
  const Address start = Load<pmud_python>(python.description().data()).loop_address;
  std::vector<Extent> parts{symbols.ExtentAround(start)};
  AddFragmentsEnteredFrom(parts.front(), file, symbols, parts);

  for (const Extent& part : parts) {
    const std::optional<FileOffset> offset = file.OffsetOf(part.start);
    if (!offset) continue;
    sym::FileRange& range = *python.add_loop();
    range.set_offset(static_cast<uint64_t>(*offset));
    range.set_bytes(part.end - part.start);
  }
}

}  // namespace pmud
