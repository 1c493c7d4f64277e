// What an engine has counted. The session uses it to prove that no hit went missing in silence:
// every hit is skipped on purpose, lost for a known cause, added to a group, or drained as an
// event.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "abi/hits.h"
#include "abi/values.h"
#include "common/result.h"
#include "common/text.h"
#include "daemon/engine/events.h"

namespace pmud {

// What the hits of a group have in common. A member that the trace does not group by is 0.
struct GroupKey {
  // If a value is unknown, its number is the reason, as an enum pmud_unknown.
  struct KeyValue {
    uint64_t number = 0;
    bool is_unknown = false;

    std::strong_ordering operator<=>(const KeyValue&) const = default;
  };

  uint32_t probe = 0;
  // Calls are grouped by the bucket of the histogram that their duration falls in.
  uint32_t duration_bucket = 0;
  pmud_ended ended = PMUD_ENDED_RETURN;
  std::optional<uint32_t> tail_caller;
  uint64_t stack_id = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint32_t cgroup = 0;
  Comm comm{};
  std::array<KeyValue, PMUD_MAX_KEY_VALUES> values{};

  std::strong_ordering operator<=>(const GroupKey&) const = default;
};

// The members are sums over the group's hits, but for the last two.
struct GroupTotals {
  uint64_t count = 0;
  uint64_t duration_ns = 0;
  uint64_t traps = 0;
  uint64_t single_steps = 0;
  uint64_t hooks = 0;
  uint64_t sum = 0;  // of the value that --sum names
  std::array<__u64, PMUD_MAX_COUNTERS> counters{};
  uint64_t min_ns = 0;
  uint64_t max_ns = 0;
};

// Hits that the engine added up where they happened, and did not send one by one.
struct Group {
  GroupKey key;
  GroupTotals totals;
};

// The hits that were lost for one cause.
struct Loss {
  uint64_t count = 0;
  // What to tell the user at the end. It is empty for a full buffer, which the client explains.
  std::string notice;
};

struct Totals {
  // This includes the skipped and the lost.
  uint64_t hits = 0;
  // These were left out as the user asked, by --sample or --max-rate.
  uint64_t skipped = 0;
  std::vector<Loss> losses;
  std::vector<Group> groups;
  // Anything else that the user should know about the totals, if they are the last.
  std::vector<std::string> notices;

  uint64_t lost() const {
    uint64_t sum = 0;
    for (const Loss& loss : losses) sum += loss.count;
    return sum;
  }
};

inline std::string NoticeOfUntimedCalls(uint64_t calls) {
  return fmt::format(
      "--slower-than left out {} that may have been slow, but ended without a return that could be "
      "timed.",
      Counted(calls, "call"));
}

}  // namespace pmud
