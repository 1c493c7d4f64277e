// The daemon's access to the calls that the kernel holds as under way.
//
// The kernel has two tables of them: a small preallocated one, and a large one that it turns to
// when that is full. An entry stays after its call has ended, to be reused by the next call in that
// frame.
#pragma once

#include <functional>

#include "abi/bpf/calls.h"
#include "common/result.h"
#include "daemon/engine/uprobe/kernel/programs.h"

namespace pmud {

enum class CallEntry { kKeep, kDelete };
using CallVisitor = std::function<CallEntry(const pmud_call_key&, const pmud_call&)>;

// Blocks. Visits each entry of both tables, and deletes it if the visitor says so.
Result<> VisitCalls(const Programs& programs, const CallVisitor& visit);

// Has the kernel report a call that will pass no exit, by a record in the ring. Returns false, and
// does nothing, if the ring must be read first.
Result<bool> EndCall(const Programs& programs, const pmud_verdict& verdict);

}  // namespace pmud
