// What follows from a request's sym::Wanted.
#pragma once

#include "proto/symbolizer.pb.h"

namespace pmud {

// Whether a sample ends where its function returns, so that only a function's entry can begin one.
// A pair ends elsewhere, and may begin wherever a plain hit may be.
inline bool EndsAtReturn(const sym::Wanted& wanted) {
  return wanted.returns() && !wanted.begins_pair();
}

}  // namespace pmud
