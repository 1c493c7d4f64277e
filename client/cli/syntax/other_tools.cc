#include "client/cli/syntax/other_tools.h"

#include <array>

#include "common/text.h"

namespace pmud {
namespace {

struct ForeignWords {
  // They are separated by spaces.
  std::string_view words;
  std::string_view advice;
};

constexpr auto kForeignWords = std::to_array<ForeignWords>({
    {"report", "For totals from a recording, use: pmuclient replay FILE --format stat"},
    {"script dump", "For each sample of a recording, use: pmuclient replay FILE"},
    {"trace live", "For each hit as it happens, use: pmuclient probe SPEC"},
    {"graph", "For a call tree from a recording, use: pmuclient replay FILE --format tree"},
    {"info", "For what a recording holds, use: pmuclient replay FILE --info"},
    {"-c", "Put a command to trace after --. To keep one hit in N, use --sample 1/N."},
    {"-F --freq", "pmud takes hits of probes, not of a timer. To keep fewer, use --sample 1/N."},
    {"--tid", "To keep one thread's hits, use: -p PID --if 'tid == TID'"},
    {"-I --interval-print", "For totals at each interval, use -i with a unit, as in -i 1s."},
    {"--per-thread", "For each thread's totals, use --by tid."},
    {"--all-cpus", "To trace every process, name no target."},
    {"-P --patch", "Name functions as SPECs. To patch them, add --fast."},
    {"--input", "Name a recording without an option: pmuclient replay FILE"},
});

}  // namespace

std::optional<std::string> AdviceOnForeignWord(std::string_view word) {
  word = word.substr(0, word.find('='));
  for (const ForeignWords& foreign : kForeignWords) {
    for (const std::string_view known : Split(foreign.words, ' ')) {
      if (known == word) return std::string(foreign.advice);
    }
  }
  return std::nullopt;
}

}  // namespace pmud
