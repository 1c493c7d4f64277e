#include "symbolizer/sites/hardened_exits.h"

namespace pmud {

// The defences of arm64 put barriers after a plain `ret` or `br`, and leave those as they are.
std::optional<HardenedExit> HardenedExitAt(const ElfFile& /*file*/, Address /*address*/) {
  return std::nullopt;
}

}  // namespace pmud
