// What a trace says of the machine that it was made on.
#pragma once

#include "proto/trace.pb.h"

namespace pmud {

// What cannot be found out is left empty.
pb::Origin ThisMachine();

}  // namespace pmud
