// Picks the frame of a stack that a person would look at first. The innermost ones are malloc or
// pthread_mutex_lock, and the layers of the standard library around them.
#pragma once

#include <string>

#include "client/views/parts/shown_stack.h"

namespace pmud {

// Returns text such as "cache_add (cache.c:41)", which is safe for a terminal.
std::string OwnCodeText(const ShownStack& stack);

}  // namespace pmud
