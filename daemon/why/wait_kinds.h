// Says what a thread was doing in the kernel, from its system call and its kernel stack.
#pragma once

#include <string_view>

#include "daemon/why/scheduler_watch.h"

namespace pmud {

// Returns a name such as "futex", which lives for good. It is empty for -1 or an unknown number.
std::string_view SyscallName(int number);

// For a thread that is about to block.
pb::Wait::Kind KindOfWait(const ThreadSnapshot& thread);

// For a thread that was sampled. See Activity.in_kernel in proto/trace.proto.
std::string_view KernelActivityOf(const ThreadSnapshot& thread);

}  // namespace pmud
