// For the tests of --why, which trace tests/programs/waits.c and look closely at the JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/harness/fallback.h"
#include "tests/harness/fixture.h"

namespace pmud::test {

// A waker of that program lets the other thread wait at least this long.
inline constexpr uint64_t kDelayNs = 40'000'000;

// An unnamed frame is "".
inline Words FunctionsOf(const Json& stack) {
  Words names;
  for (const Json& frame : stack)
    names.push_back(frame.at("function").is_null() ? "" : frame.at("function"));
  return names;
}

inline uint64_t BlockedNs(const Json& why, const std::string& kind) {
  return why.at("blocked_ns").value(kind, uint64_t{0});
}

inline uint64_t SumOfParts(const Json& why) {
  uint64_t sum = why.at("running_ns").get<uint64_t>() + why.at("runnable_ns").get<uint64_t>();
  for (const Json& ns : why.at("blocked_ns")) sum += ns.get<uint64_t>();
  return sum + why.value("unknown_ns", uint64_t{0});
}

// Throws if there is none.
inline Json LongestWait(const Json& why, const std::string& kind) {
  for (const Json& wait : why.at("waits")) {
    if (wait.at("kind") == kind) return wait;
  }
  throw std::runtime_error("there is no wait for " + kind + " in " + why.dump());
}

class WhyTest : public KernelTest {
 protected:
  void SetUp() override {
    SKIP_WITH_FALLBACK_BPF("--why");
    KernelTest::SetUp();
  }

  Words TraceArguments(const std::string& command, const Puppet& program,
                       const Words& options = {}) const {
    return Words{command, "--why", Program("waits") + ":handle", "-p", program.pid_text()} +
           options;
  }

  // Runs some cases of the program under `command`. `file` is the program's argument.
  Outcome RunCases(const std::string& command, const Words& cases, const Words& options = {},
                   const std::string& file = "none") {
    Puppet program({Program("waits"), file});
    Tracer tracer(Client(TraceArguments(command, program, options)));
    for (const std::string& name : cases) seen_ns_ = std::stoll(program.Do(name));
    Outcome outcome = tracer.Interrupt();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  std::string Record(const Words& cases) {
    RunCases("record", cases, {"-o", Path("why.pmud")});
    return Path("why.pmud");
  }

  // How long the program itself saw its last case take.
  int64_t seen_ns() const { return seen_ns_; }

 private:
  int64_t seen_ns_ = 0;
};

}  // namespace pmud::test
