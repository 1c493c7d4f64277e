// Shows on a terminal how far some work has come. The bar appears only after a moment, so quick
// work never shows it.
#pragma once

#include <cstdint>
#include <string>

namespace pmud {

class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar();

  // Both are in bytes. The total is 0 if it is unknown.
  void Show(uint64_t done, uint64_t total);

 private:
  std::string label_;
  uint64_t next_draw_ns_;
};

}  // namespace pmud
