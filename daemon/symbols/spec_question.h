// Asks the symbolizer what a SPEC means in one file. Where that depends on IFUNC resolvers, it has
// them run, in a process without privileges.
#pragma once

#include "daemon/state/services.h"
#include "proto/control.pb.h"

namespace pmud {

struct SpecQuestion {
  enum class Kind { kList, kResolve };

  Kind kind = Kind::kResolve;
  const pb::Spec& spec;
  sym::Wanted wanted;
  // A process whose choice of processor features the resolvers are to share, or 0.
  pid_t target = 0;
};

Task<Result<sym::Sites>> AskAboutSpec(const SpecQuestion& asked, CodeFile& file,
                                      Services& services);

}  // namespace pmud
