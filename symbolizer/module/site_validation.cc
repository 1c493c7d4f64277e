#include "symbolizer/module/site_validation.h"

#include <algorithm>

namespace pmud {
namespace {

bool IsSafeSite(Module& module, uint64_t instruction_offset, uint64_t semaphore_offset) {
  const ElfFile& file = module.file();
  const Address address = file.AddressOf(FileOffset{instruction_offset}).value_or(0);
  if (!module.site_check().CheckInstruction(address).ok()) return false;
  const std::optional<Instruction> instruction = Decode(file.CodeAt(address), address);
  if (!instruction || !instruction->hazard.empty()) return false;
  if (semaphore_offset == 0) return true;
  return std::ranges::any_of(module.markers(), [&](const Marker& marker) {
    return marker.address == address &&
           file.OffsetOf(marker.semaphore) == FileOffset{semaphore_offset};
  });
}

}  // namespace

sym::Offsets ValidateSites(Module& module, const sym::Offsets& sites) {
  sym::Offsets safe;
  for (int i = 0; i < std::min(sites.instructions_size(), sites.semaphores_size()); ++i) {
    if (IsSafeSite(module, sites.instructions(i), sites.semaphores(i)))
      safe.add_instructions(sites.instructions(i));
  }
  return safe;
}

}  // namespace pmud
