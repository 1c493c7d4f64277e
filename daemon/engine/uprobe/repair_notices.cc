#include "daemon/engine/uprobe/repair_notices.h"

#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr uint64_t kMaxGapNotices = 20;

// A client shows a notice only once, and each gap is news.
std::string NumberOfGap(uint64_t number) {
  return number == 1 ? "" : fmt::format(" This is gap {}.", number);
}

}  // namespace

void RepairNotices::NoteRepairs(const Repairs& repairs) {
  NoteQuietProbes(repairs);
  if (!repairs.new_process_error.empty() && !told_of_new_process_) {
    told_of_new_process_ = true;
    host_.AddNotice("some new processes are not traced: " + repairs.new_process_error);
  }
  NoteWrittenFiles(repairs);
  NoteOverRateLimit(repairs.over_rate_limit);
}

void RepairNotices::NoteEndOfTrace(const std::vector<uint32_t>& over_rate_limit) {
  if (gaps_ > kMaxGapNotices && !told_of_all_gaps_) {
    told_of_all_gaps_ = true;
    host_.AddNotice(fmt::format("probes were out {} in all. Calls in those times may be missing.",
                                Counted(gaps_, "time")));
  }
  NoteOverRateLimit(over_rate_limit);
}

void RepairNotices::NoteQuietProbes(const Repairs& repairs) {
  if (repairs.widened) {
    NoteGap(
        "a target's main thread exited, another of its threads called exec, or it ran a privileged "
        "program, so its probes were placed again, in every process",
        repairs.gap_ns);
  }
  if (repairs.moved) {
    NoteGap("a thread that a target's probes hung on exited, so they were placed again",
            repairs.gap_ns);
  }
  if (repairs.stayed_quiet) {
    NoteGap("a thread that a target's probes hung on exited just before the trace ended",
            repairs.gap_ns);
  }
}

void RepairNotices::NoteWrittenFiles(const Repairs& repairs) {
  for (const int file : repairs.paused_files) {
    if (gaps_ >= kMaxGapNotices) break;
    host_.AddNotice(fmt::format(
        "took the probes out of {}, which was opened for writing. Its calls are missed until it is "
        "closed unchanged.{}",
        plan_.PathOf(file), NumberOfGap(gaps_ + 1)));
  }
  for (const int file : repairs.resumed_files) {
    NoteGap(fmt::format("{} is unchanged, so its probes were placed again", plan_.PathOf(file)),
            std::nullopt);
  }
  for (const int file : repairs.overwritten_files) {
    host_.AddNotice(fmt::format(
        "removed the probes from {}, which is being overwritten. Trace it again afterwards.",
        plan_.PathOf(file)));
  }
}

void RepairNotices::NoteGap(std::string_view what, std::optional<uint64_t> gap_ns) {
  ++gaps_;
  if (gaps_ > kMaxGapNotices) return;
  const std::string length = gap_ns ? fmt::format("the {} ", FormatDuration(*gap_ns)) : "";
  host_.AddNotice(
      fmt::format("{}. Calls in {}between may be missing.{}", what, length, NumberOfGap(gaps_)));
}

void RepairNotices::NoteOverRateLimit(const std::vector<uint32_t>& probes) {
  for (const uint32_t probe : probes) {
    const bool is_new = told_of_probes_.insert(probe).second;
    if (!is_new) continue;
    host_.AddNotice(
        fmt::format("detached {}: it went over --max-rate of {} hits a second. Its later calls are "
                    "not counted.",
                    plan_.ProbeName(probe), WithCommas(plan_.instrumentation.settings.max_rate)));
  }
}

}  // namespace pmud
