// Describes this machine for a trace's header, so that a recording says where it was made.
#pragma once

#include "proto/trace.pb.h"

namespace pmud {

// A field is left empty if its value cannot be found out.
pb::Origin ThisMachine();

}  // namespace pmud
