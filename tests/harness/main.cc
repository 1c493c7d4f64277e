// The kernel tests probe libc, so they refuse to run anywhere but inside scripts/isolate.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "tests/harness/fixture.h"

int main(int argc, char** argv) {
  std::vector<char*> arguments(argv, argv + argc + 1);
  testing::InitGoogleTest(&argc, argv);
  if (std::getenv("PMUD_ISOLATED") == nullptr && !GTEST_FLAG_GET(list_tests)) {
    if (geteuid() != 0) {
      std::cerr << "The kernel tests need root. Run them with scripts/test.\n";
      return 1;
    }
    std::string isolate = pmud::test::SourceFile("scripts/isolate");
    arguments.insert(arguments.begin(), isolate.data());
    execv(isolate.c_str(), arguments.data());
    std::cerr << "cannot run " << isolate << "\n";
    return 1;
  }
  // Blocked, not ignored, because the children get a fresh mask but would inherit an ignore.
  sigset_t pipe_signal;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, nullptr);
  return RUN_ALL_TESTS();
}
