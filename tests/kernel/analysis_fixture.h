// For the tests of `leaks` and `locks`, which run once with each engine.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/harness/fixture.h"
#include "tests/kernel/stopped_daemon.h"

namespace pmud::test {

// What one of the two commands printed with --format json.
struct Report : Outcome {
  explicit Report(Outcome outcome) : Outcome(std::move(outcome)), lines(JsonLines(out)) {
    if (lines.empty() || lines.back()["type"] != "summary")
      throw std::runtime_error("there is no summary. stderr: " + err);
  }

  const Json& summary() const { return lines.back(); }
  std::vector<Json> Rows(const std::string& type) const { return LinesOfType(out, type); }

  std::vector<Json> lines;
};

// Returns the innermost function of the stack whose name begins so, or nothing.
inline std::string FunctionIn(const Json& stack, const std::string& start) {
  for (const Json& frame : stack) {
    const Json& function = frame["function"];
    if (function.is_string() && function.get<std::string>().starts_with(start)) return function;
  }
  return "";
}

class AnalysisTest : public KernelTest, public testing::WithParamInterface<std::string> {
 protected:
  // The client's arguments for `command`, with this test's engine.
  static Words With(const std::string& command, const Words& arguments) {
    return Words{command, "--engine", GetParam()} + arguments;
  }

  // The trace must succeed, lose nothing, and use only the engine that was asked for.
  Report RunWhole(const std::string& command, const Words& arguments) const {
    return Whole(RunCommand(JsonClient(With(command, arguments))));
  }

  static Report Whole(Outcome outcome) {
    Report report(std::move(outcome));
    EXPECT_EQ(report.status, 0) << report.err;
    EXPECT_EQ(report.summary()["lost"], 0) << report.err;
    EXPECT_EQ(report.summary()["exact"], true) << report.err;
    EXPECT_EQ(report.summary().contains("engines"), GetParam() == "patch");
    if (GetParam() == "patch") {
      EXPECT_EQ(report.summary()["engines"]["uprobe"]["hits"], 0) << report.err;
    }
    return report;
  }
};

inline auto BothEngines() { return testing::Values("patch", "uprobe"); }
inline std::string EngineName(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace pmud::test
