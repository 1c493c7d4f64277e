#include "symbolizer/values/locations/result_register.h"

namespace pmud {

// The first argument comes in the result's register, so a function may return it untouched.
bool NeverSetsResult(std::string_view /*code*/, uint64_t /*address*/, ResultKind /*kind*/) {
  return false;
}

}  // namespace pmud
