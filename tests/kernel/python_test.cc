// Python's frames on each kernel and processor. tests/python compares them with Python's own.
#include <filesystem>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class PythonFrames : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    if (!std::filesystem::exists(kPython)) GTEST_SKIP() << "this system has no " << kPython;
  }

  // The first hit's stack is copied. The engine has the rules for the later ones.
  Trace ProbeScript(const Words& options) const {
    const char* script =
        "import posix, time\n"
        "def inner(_):\n"
        "    posix.getppid()\n"
        "def outer():\n"
        "    list(map(inner, [0]))\n"
        "for pause in (0.3, 0, 0):\n"
        "    outer()\n"
        "    time.sleep(pause)\n";
    return RunJson(Words{"probe", "libc:getppid"} + options + Words{"--", kPython, "-Sc", script});
  }

  static Words PythonLines(const JsonRecord& sample) {
    Words lines;
    for (const JsonFrame& frame : sample.stack) {
      if (frame.file == "<string>")
        lines.push_back(fmt::format("{}:{}", frame.function, frame.line));
    }
    return lines;
  }

  static constexpr const char* kPython = "/usr/bin/python3";
};

TEST_F(PythonFrames, AreInHitsAndInCalls) {
  for (const Words& options : {Words{}, Words{"-r"}, Words{"-r", "--if", "retval > 0"}}) {
    const Trace trace = ProbeScript(options);
    ASSERT_EQ(trace.samples.size(), 3);
    for (const JsonRecord& sample : trace.samples) {
      EXPECT_THAT(PythonLines(sample), ElementsAre("inner:3", "outer:5", "<module>:7"));
      EXPECT_TRUE(sample.stack_complete);
    }
  }
}

TEST_F(PythonFrames, NativeLeavesThemOut) {
  const Trace trace = ProbeScript({"--native"});
  ASSERT_EQ(trace.samples.size(), 3);
  for (const JsonRecord& sample : trace.samples) {
    EXPECT_THAT(PythonLines(sample), ElementsAre());
    EXPECT_THAT(sample.Functions(), Contains("PyEval_EvalCode"));
  }
}

}  // namespace
}  // namespace pmud::test
