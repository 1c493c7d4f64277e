// The ways to write a profile, each in a file of its own. With `before`, which has the same
// weights, they show the change from that one.
#pragma once

#include "client/views/profile/profile.h"

namespace pmud {

void WriteFolded(const Profile& profile, const Profile* before, Output& output);
void WriteFlameGraph(const Profile& profile, const Profile* before, Output& output);
void WritePprof(const Profile& profile, Output& output);

}  // namespace pmud
