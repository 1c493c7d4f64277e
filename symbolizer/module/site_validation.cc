#include "symbolizer/module/site_validation.h"

#include <algorithm>

namespace pmud {

sym::Offsets Vet(Module& module, const sym::Offsets& sites) {
  const ElfFile& file = module.file();
  sym::Offsets safe;
  for (int i = 0; i < std::min(sites.instructions_size(), sites.semaphores_size()); ++i) {
    const Address address = file.AddressOf(FileOffset{sites.instructions(i)}).value_or(0);
    if (!module.site_check().CheckInstruction(address).ok()) continue;
    const std::optional<Instruction> instruction = Decode(file.CodeAt(address), address);
    const auto has_semaphore = [&](const Marker& marker) {
      return marker.address == address &&
             file.OffsetOf(marker.semaphore) == FileOffset{sites.semaphores(i)};
    };
    if (instruction && instruction->hazard.empty() &&
        (sites.semaphores(i) == 0 || std::ranges::any_of(module.markers(), has_semaphore))) {
      safe.add_instructions(sites.instructions(i));
    }
  }
  return safe;
}

}  // namespace pmud
