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

// Insertions, deletions, replacements and swaps of neighbours, without regard to case. Gives up
// once the distance must exceed `most`.
size_t Distance(std::string_view a, std::string_view b, size_t most) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = old[j - 1] + (SameLetter(a[i - 1], b[j - 1]) ? 0 : 1);
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, replace});
      if (i > 1 && j > 1 && SameLetter(a[i - 1], b[j - 2]) && SameLetter(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
    if (*std::min_element(row.begin(), row.end()) > most) return most + 1;
  }
  return row.back();
}

}  // namespace

void NearMatches::Consider(std::string_view name) {
  if (wanted_.size() > kMaxLength) return;
  const size_t most = std::clamp<size_t>(wanted_.size() / 3, 1, 3);
  const size_t gap = std::max(name.size(), wanted_.size()) - std::min(name.size(), wanted_.size());
  size_t distance = gap <= most ? Distance(wanted_, name, most) : most + 1;
  if (distance > most) {
    // The last part of a qualified name is a likely thing to have typed.
    if (!name.ends_with(wanted_) || gap == 0) return;
    if (name[gap - 1] != ':' && name[gap - 1] != '.') return;
    distance = 1;
  }
  best_.emplace(distance, name);
  if (best_.size() > kMaxSuggestions) best_.erase(std::prev(best_.end()));
}

std::string NearMatches::Suggestion(std::string_view otherwise) const {
  if (best_.empty()) return std::string(otherwise);
  std::string names;
  for (const auto& [distance, name] : best_) {
    if (distance > best_.begin()->first) break;
    names += fmt::format("{}\"{}\"", names.empty() ? "" : " or ", name);
  }
  return fmt::format("Did you mean {}?", names);
}

}  // namespace pmud
