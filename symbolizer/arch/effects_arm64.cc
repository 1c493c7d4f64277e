#include "symbolizer/arch/effects.h"

namespace pmud {

// No instruction counts as simple here, so a probe stays where the site planner has put it.
std::optional<Effects> EffectsOf(std::string_view /*code*/, uint64_t /*address*/) {
  return std::nullopt;
}

}  // namespace pmud
