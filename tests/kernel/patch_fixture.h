// For the tests of --fast.
#pragma once

#include <string>

#include "tests/harness/fixture.h"

namespace pmud::test {

class PatchTest : public KernelTest {
 protected:
  // Traces a command with --fast. It must print and exit as it does untraced.
  Trace TraceUnchanged(const Words& arguments, const Words& command) const;
};

// The trace has had hits, has lost none, and has no uprobe.
void ExpectAllPatched(const Trace& trace);

// Returns the process's mappings of code and of shared memory, with a hash of that code. It is the
// same before and after a trace.
std::string StateOfCode(pid_t pid);
// The same for only the program, its libraries and the vDSO.
std::string StateOfOwnCode(pid_t pid);

}  // namespace pmud::test
