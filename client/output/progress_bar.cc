#include "client/output/progress_bar.h"

#include "client/output/output.h"
#include "common/clock.h"
#include "common/quantities.h"

namespace pmud {
namespace {

constexpr uint64_t kFirstDrawNs = 300 * kNsPerMs;
constexpr uint64_t kRedrawNs = 100 * kNsPerMs;
constexpr uint64_t kBarWidth = 30;

}  // namespace

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), next_draw_ns_(NowNs() + kFirstDrawNs) {}

ProgressBar::~ProgressBar() { EraseStatusLine(); }

void ProgressBar::Show(uint64_t done, uint64_t total) {
  if (NowNs() < next_draw_ns_) return;
  next_draw_ns_ = NowNs() + kRedrawNs;
  if (total < done || total == 0) {
    ShowStatusLine(label_ + ' ' + FormatSize(done));
    return;
  }
  const std::string bar(done * kBarWidth / total, '#');
  ShowStatusLine(fmt::format("{} [{:<{}}] {} of {}", label_, bar, kBarWidth,
                             Percentage(done, total), FormatSize(total)));
}

}  // namespace pmud
