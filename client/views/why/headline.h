// Puts the largest part of a call's time into one line that a person can act on:
//
//   47 of 48 ms waiting for a lock in flush_log, released by "checkpointer" in sync_all
#pragma once

#include <string>

#include "client/views/why/why_subject.h"

namespace pmud {

// The result has text from the target, which has yet to be made safe.
std::string Headline(const Why& why, const WhySubject& subject);

// These return such parts of it as "waiting for a lock" and "page faults".
std::string_view WaitingPhrase(pb::Wait::Kind kind);
std::string KernelPhrase(std::string_view in_kernel);

}  // namespace pmud
