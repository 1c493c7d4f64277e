// What pmuclient printed with --format json, read by an independent JSON parser.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tests/harness/child.h"

namespace pmud::test {

using Json = nlohmann::json;

// Whether $PMUD_TEST_FAST is set, in which case every trace of a test gets --fast.
bool RunsWithFast();

// What was null is empty or 0.
struct JsonFrame {
  std::string function;
  uint64_t offset = 0;
  uint64_t address = 0;
  std::string module;
  std::string file;
  uint64_t line = 0;
  bool inlined = false;
  std::string function_address;

  auto operator<=>(const JsonFrame&) const = default;
};

// A sample, or a row of totals.
struct JsonRecord {
  uint64_t time_ns = 0;
  uint64_t pid = 0;
  uint64_t tid = 0;
  uint64_t cpu = 0;
  std::string comm;
  std::string probe;
  std::string function;
  std::string caller;
  uint64_t count = 0;
  std::map<std::string, std::optional<uint64_t>> counters;
  std::vector<JsonFrame> stack;
  bool stack_complete = false;
  std::string stack_cut;

  // Captured values, a row's key and the return value, each as compact JSON.
  std::map<std::string, std::string> args;
  std::string retval;
  std::string ended;
  std::map<std::string, std::string> missing;
  Words cut;
  // Every other number, by its path: "duration_ns", "overhead.duration_ns", "histogram.0.count".
  std::map<std::string, double> numbers;

  // "f(1, 2) = 3" or "f(1) unwound". The values are in the order of their names.
  std::string Call() const;

  // Innermost first.
  Words Functions() const;
  Words FunctionsUpTo(const std::string& last) const;
};

struct Trace : Outcome {
  std::vector<JsonRecord> samples;
  std::vector<JsonRecord> rows;
  std::vector<JsonRecord> slowest;
  // Its numbers, by their paths: "hits", "engines/patch/hits".
  std::map<std::string, uint64_t> summary;

  std::map<std::string, uint64_t> HitsByFunction() const;
  std::map<uint64_t, uint64_t> HitsByPid() const;
  size_t CompleteStacks() const;
  Words Calls() const;
};

// Throws unless each line is JSON, the summary is last, and its numbers add up and match the lines.
Trace ParseTrace(Outcome outcome);

// For what a Trace leaves out. These throw unless each line is JSON.
std::vector<Json> JsonLines(const std::string& out);
std::vector<Json> LinesOfType(const std::string& out, const std::string& type);

}  // namespace pmud::test
