#include "client/output/progress_bar.h"

#include "client/output/output.h"
#include "common/clock.h"
#include "common/quantities.h"

namespace pmud {
namespace {

constexpr uint64_t kFirstNs = 300 * kNsPerMs;
constexpr uint64_t kEveryNs = 100 * kNsPerMs;
constexpr uint64_t kWidth = 30;

}  // namespace

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), next_ns_(NowNs() + kFirstNs) {}

ProgressBar::~ProgressBar() { SayInPassing(""); }

void ProgressBar::Show(uint64_t done, uint64_t total) {
  if (NowNs() < next_ns_) return;
  next_ns_ = NowNs() + kEveryNs;
  if (total < done || total == 0) return SayInPassing(label_ + ' ' + FormatSize(done));
  SayInPassing(fmt::format("{} [{:<{}}] {} of {}", label_, std::string(done * kWidth / total, '#'),
                           kWidth, Percentage(done, total), FormatSize(total)));
}

}  // namespace pmud
