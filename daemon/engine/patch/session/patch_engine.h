// The patch engine as a session sees it. The work on the targets is done by the patcher's thread.
#pragma once

#include <memory>

#include "daemon/engine/engine_factory.h"
#include "daemon/engine/patch/choice/patch_chooser.h"
#include "daemon/engine/room_requests.h"

namespace pmud {

// On success the targets have their patches. After a failure none has any.
Task<Result<std::unique_ptr<Engine>>> StartPatchEngine(EngineContext context,
                                                       const PatchChoice& choice,
                                                       std::shared_ptr<CodeClaims> claims,
                                                       Neighbours neighbours);

}  // namespace pmud
