// What a process does with a signal.
#pragma once

#include <sys/types.h>

namespace pmud {

bool HasHandlerFor(pid_t tid, int signal);
// Such a signal does not even wake a thread, unless that is traced.
bool IgnoresSignal(pid_t tid, int signal);

}  // namespace pmud
