// Gives meaning to the options' values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/command_options.h"
#include "common/result.h"

namespace pmud {

// As typed.
struct OptionTexts {
  std::vector<std::string> pids;
  std::vector<std::string> events;
  std::vector<std::string> by;
  std::vector<std::string> filters;
  std::optional<std::string> slower_than;
  std::optional<std::string> slowest;
  std::optional<std::string> interval;
  std::optional<std::string> format;
  std::optional<std::string> count;
  std::optional<std::string> duration;
  std::optional<std::string> max_stack;
  std::optional<std::string> buffer;
  std::optional<std::string> sample;
  std::optional<std::string> max_rate;
  std::optional<std::string> max_bytes;
  std::optional<std::string> backlog;
  std::optional<std::string> session;
  std::optional<std::string> last;
  std::optional<std::string> window_size;
  std::optional<std::string> from;
  std::optional<std::string> to;
  bool wants_stack = false;
};

Result<> ApplyOptionTexts(const OptionTexts& texts, Options& options);

}  // namespace pmud
