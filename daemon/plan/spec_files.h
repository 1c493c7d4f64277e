// Says in which files each SPEC of a request is to be resolved.
//
// For most SPECs those are simply the ones that the client named. But a client that wants "malloc,
// wherever the target has one" cannot tell, since it parses no ELF. It names all the target's files
// and sets Spec.is_for_process, and this keeps those that define the symbol.
#pragma once

#include <memory>
#include <vector>

#include "daemon/files/passed_files.h"
#include "daemon/symbols/symbolizer_client.h"
#include "proto/control.pb.h"

namespace pmud {

struct SpecInFile {
  std::shared_ptr<const pb::Spec> spec;
  std::shared_ptr<CodeFile> file;
};

// The result is in the order of the SPECs.
Task<Result<std::vector<SpecInFile>>> FindFilesOfSpecs(const pb::TraceRequest& request,
                                                       PassedFiles& passed,
                                                       SymbolizerClient& symbolizer);

}  // namespace pmud
