// The formats in which a profile can be written, each in a file of its own. If `before` is not
// null, the output shows the change from it, and the two profiles must have the same weights.
#pragma once

#include "client/views/profile/profile.h"

namespace pmud {

void WriteFolded(const Profile& profile, const Profile* before, Output& output);
void WriteFlameGraph(const Profile& profile, const Profile* before, Output& output);
void WritePprof(const Profile& profile, Output& output);

}  // namespace pmud
