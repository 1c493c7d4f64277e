// Shows on a terminal how far some work has come. Work that is quick never shows it.
#pragma once

#include <cstdint>
#include <string>

namespace pmud {

class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar();

  // In bytes. The total is 0 if it is unknown.
  void Show(uint64_t done, uint64_t total);

 private:
  std::string label_;
  uint64_t next_ns_;
};

}  // namespace pmud
