#include "symbolizer/patches/pointed_to.h"

namespace pmud {
namespace {

// Planning takes time for each byte, and it is the short functions that are called most often.
constexpr uint64_t kMaxShortFunctionBytes = 512;

void AddPointersIn(const Segment& segment, const SymbolTable& table, Relocations& relocations,
                   std::set<Address>& functions) {
  const Address end = segment.address + segment.bytes.size();
  const Address first = segment.address + segment.FirstAlignedOffset();
  for (Address word = first; word < end; word += sizeof(Address)) {
    const Address pointer = relocations.PointerAt(word).value_or(0);
    if (pointer != 0 && table.IsFunctionStart(pointer)) functions.insert(pointer);
  }
}

}  // namespace

sym::Offsets FindPointedTo(const ElfFile& file, const SymbolTable& table, Relocations& relocations,
                           std::set<Address> functions, size_t limit) {
  for (const Segment& segment : file.segments()) {
    if (segment.is_writable) AddPointersIn(segment, table, relocations, functions);
  }
  std::erase_if(functions, [&table](Address start) {
    const Extent extent = table.ExtentAround(start);
    return extent.end - extent.start > kMaxShortFunctionBytes;
  });
  sym::Offsets found;
  if (functions.size() > limit) return found;
  for (const Address function : functions) {
    const std::optional<FileOffset> offset = file.OffsetOf(function);
    if (offset) found.add_instructions(static_cast<uint64_t>(*offset));
  }
  return found;
}

}  // namespace pmud
