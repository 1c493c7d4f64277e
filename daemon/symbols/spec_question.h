// Asks the symbolizer what a SPEC, such as libc:memcpy, means in one file.
//
// For an IFUNC the file alone does not say: a resolver function chooses the code at run time, by
// the processor's features. The symbolizer then answers with the resolvers' addresses. They are run
// in another unprivileged process, `pmud --ifuncs`, and the question is asked again with their
// choices.
#pragma once

#include "daemon/symbols/symbolizer_client.h"
#include "proto/control.pb.h"

namespace pmud {

struct SpecQuestion {
  enum class Kind {
    kList,     // Only the names that match.
    kResolve,  // The sites to probe.
  };

  Kind kind = Kind::kResolve;
  const pb::Spec& spec;
  sym::Wanted wanted;
  // A process whose choice of processor features the resolvers are to share, or 0.
  pid_t target = 0;
};

Task<Result<sym::Sites>> AskAboutSpec(const SpecQuestion& asked, CodeFile& file,
                                      SymbolizerClient& symbolizer);

}  // namespace pmud
