#include "common/near_matches.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

namespace pmud {
namespace {

constexpr size_t kMaxSuggestions = 3;
// Comparing costs the square of the length, and nobody types longer names.
constexpr size_t kMaxLength = 128;

bool SameLetter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

// Counts the insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`,
// ignoring case. It gives up and returns `limit` + 1 once the distance must exceed `limit`.
size_t EditDistance(std::string_view a, std::string_view b, size_t limit) {
  const size_t length_difference = std::max(a.size(), b.size()) - std::min(a.size(), b.size());
  if (length_difference > limit) return limit + 1;

  // These are three rows of the usual table, in which cell (i, j) is the distance between the first
  // i letters of `a` and the first j letters of `b`.
  std::vector<size_t> two_back(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    two_back.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t by_replacing = previous[j - 1] + (SameLetter(a[i - 1], b[j - 1]) ? 0 : 1);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, by_replacing});
      const bool is_swap =
          i > 1 && j > 1 && SameLetter(a[i - 1], b[j - 2]) && SameLetter(a[i - 2], b[j - 1]);
      if (is_swap) row[j] = std::min(row[j], two_back[j - 2] + 1);
    }
    if (*std::min_element(row.begin(), row.end()) > limit) return limit + 1;
  }
  return row.back();
}

// Whether `part` ends a qualified name, as "run" ends "app::run" and "main.run".
bool IsLastPartOf(std::string_view part, std::string_view name) {
  if (name.size() <= part.size() || !name.ends_with(part)) return false;
  const char before = name[name.size() - part.size() - 1];
  return before == ':' || before == '.';
}

// How many mistakes a name may have and still be taken for another. Two in a short name make a new
// word, as from "uprobe" to "prove". A beginning that all the names share tells nothing.
size_t AllowedMistakes(std::string_view name) {
  if (name.size() < 3) return 0;
  for (const std::string_view shared : {"lib", "--"}) {
    if (name.starts_with(shared)) name.remove_prefix(shared.size());
  }
  if (name.size() < 2) return 0;
  if (name.size() < 8) return 1;
  return name.size() < 14 ? 2 : 3;
}

}  // namespace

void NearMatches::Consider(std::string_view name) {
  if (wanted_.size() > kMaxLength) return;
  const size_t limit = AllowedMistakes(wanted_);
  size_t distance = EditDistance(wanted_, name, limit);
  if (distance > limit) {
    // People often type only the last part of a qualified name.
    if (!IsLastPartOf(wanted_, name)) return;
    distance = 1;
  }
  nearest_.insert({distance, std::string(name)});
  if (nearest_.size() > kMaxSuggestions) nearest_.erase(std::prev(nearest_.end()));
}

std::vector<std::string> NearMatches::Nearest() const {
  std::vector<std::string> names;
  for (const Candidate& candidate : nearest_) {
    if (candidate.distance == nearest_.begin()->distance) names.push_back(candidate.name);
  }
  return names;
}

std::string NearMatches::Suggestion(std::string_view otherwise) const {
  if (nearest_.empty()) return std::string(otherwise);
  std::string names;
  for (const std::string& name : Nearest()) {
    if (!names.empty()) names += " or ";
    names += fmt::format("\"{}\"", name);
  }
  return fmt::format("Did you mean {}?", names);
}

}  // namespace pmud
