// Each kernel test gets a folder and a daemon of its own, and uses them as a user would.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "tests/harness/child.h"
#include "tests/harness/trace.h"

namespace pmud::test {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

#ifdef __aarch64__
inline constexpr bool kIsArm64 = true;
inline constexpr const char* kLibc = "/usr/lib/aarch64-linux-gnu/libc.so.6";
inline constexpr const char* kLoader = "/lib/ld-linux-aarch64.so.1";
#else
inline constexpr bool kIsArm64 = false;
inline constexpr const char* kLibc = "/usr/lib/x86_64-linux-gnu/libc.so.6";
inline constexpr const char* kLoader = "/lib64/ld-linux-x86-64.so.2";
#endif

// A copy of one of tests/programs, for a test that patches it. Another test may put a uprobe on the
// original for all processes, and its daemon cannot see the patches in this test's processes.
std::string OwnProgram(const std::string& name);

// The path of one of tests/programs, or of a file in the source tree.
std::string Program(const std::string& name);
std::string SourceFile(const std::string& path);

std::string ClientPath();
std::string DaemonPath();

// Runs a command as the user nobody.
Words AsNobody(const Words& command);

std::string ReadWhole(const std::string& path);
void WriteWhole(const std::string& path, const std::string& content);
// "FILE:LINE" for the line of one of tests/programs that has `text`, or one so many after it.
std::string LineOf(const std::string& file, const std::string& text, int after = 0);
size_t CountOf(const std::string& text, const std::string& part);
// Whether /proc/PID/status has the text, such as "(stopped)".
bool StatusHas(pid_t pid, const std::string& text);

// tests/programs/puppet.c, ready for orders.
class Puppet : public Child {
 public:
  explicit Puppet(const Words& command = {Program("puppet")}) : Child(command) {
    AwaitOut("ready\n");
  }

  // Returns its answer.
  std::string Do(const std::string& order);
  bool IsProbed() { return Do("probed") != "f0 g0 done\n"; }
};

// A running pmuclient whose probes are armed.
class Tracer : public Child {
 public:
  explicit Tracer(const Words& command) : Child(command) { AwaitErr("attached"); }

  Trace Wait() { return ParseTrace(Finish()); }
  Trace Stop() { return ParseTrace(Interrupt()); }
};

class KernelTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // pmud with the test's socket, and with $PMUD_TEST_DAEMON_FLAG if that is set.
  Words DaemonCommand(const Words& flags) const;
  // Replaces the test's daemon. Returns its first lines.
  std::string StartDaemon(const Words& flags = {});
  Child& daemon() { return *daemon_; }
  Outcome EndDaemon(int signal);
  bool UsesUprobeMulti() const;

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }
  std::string socket_path() const { return Path("pmud.sock"); }

  // pmuclient with the test's socket. The JSON forms add --format json after the first word.
  Words Client(Words arguments) const;
  Words JsonClient(const Words& arguments) const;
  Outcome RunClient(const Words& arguments) const { return RunCommand(Client(arguments)); }
  Trace RunJson(const Words& arguments) const {
    return ParseTrace(RunCommand(JsonClient(arguments)));
  }

  // Probes a function of one of tests/programs, which it runs with `arguments`.
  Trace ProbeProgram(const std::string& name, const std::string& where, const Words& arguments = {},
                     const Words& options = {}) const;

  // The arguments for probing a puppet's f.
  static Words ProbeF(const Puppet& puppet, const Words& options = {});

  // Runs a script in the test's folder, and expects it to succeed.
  void Shell(const std::string& script) const;

  // Copies a file into the test's folder, where any user can reach it.
  std::string CopyIn(const std::string& path, const std::string& name) const;

 private:
  std::string folder_;
  std::unique_ptr<Child> daemon_;
};

}  // namespace pmud::test
