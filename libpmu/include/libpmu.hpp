// libpmu for C++11 and later:
//
//   pmu::Group group;  // $PMU_EVENTS, or cycles and instructions
//   {
//     pmu::Scope scope(group, "sort");  // prints "sort: cycles=... instructions=..." at its end
//     std::sort(begin, end);
//   }
#ifndef LIBPMU_HPP
#define LIBPMU_HPP

#include <cinttypes>
#include <cstdio>
#include <memory>
#include <system_error>

#include "libpmu.h"

namespace pmu {

class Group {
 public:
  // Throws std::system_error.
  explicit Group(const char* events = nullptr, unsigned flags = 0) : group_(nullptr, pmu_close) {
    pmu_group* opened = nullptr;
    const int status = pmu_open(events, flags, &opened);
    if (status < 0) throw std::system_error(-status, std::generic_category(), pmu_last_error());
    group_.reset(opened);
  }

  const pmu_group* get() const { return group_.get(); }

 private:
  std::unique_ptr<pmu_group, void (*)(pmu_group*)> group_;
};

// Counts from its construction to its destruction.
class Scope {
 public:
  // Stores the result. If there is none, its counted_share is 0.
  Scope(const Group& group, pmu_result& result) : group_(group.get()), result_(&result) {
    pmu_read(group_, &start_);
  }
  // Prints a line to stderr.
  Scope(const Group& group, const char* label) : group_(group.get()), label_(label) {
    pmu_read(group_, &start_);
  }

  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  ~Scope() {
    pmu_reading end;
    pmu_read(group_, &end);
    pmu_result own;
    const bool has_result =
        pmu_difference(group_, &start_, &end, result_ != nullptr ? result_ : &own) == 0;
    if (result_ != nullptr) return;
    flockfile(stderr);
    std::fprintf(stderr, "%s:", label_);
    for (size_t i = 0; has_result && i < pmu_size(group_); ++i)
      std::fprintf(stderr, " %s=%" PRIu64, pmu_name(group_, i), own.counts[i]);
    if (!has_result) std::fprintf(stderr, " %s", pmu_last_error());
    if (has_result && own.counted_share < 1) {
      std::fprintf(stderr, " (estimated from %.0f%% of the time)", 100 * own.counted_share);
      if (const char* why = pmu_why_partial(group_))
        std::fprintf(stderr, " The counts are partial: %s", why);
    }
    std::fputc('\n', stderr);
    funlockfile(stderr);
  }

 private:
  const pmu_group* group_;
  pmu_result* result_ = nullptr;
  const char* label_ = "";
  pmu_reading start_;
};

}  // namespace pmu

#endif
