// --format folded: writes lines such as "main;parse;malloc 120", which flame graph tools read. Each
// has a stack, outermost frame first, and its weight. A diff has two weights, the earlier first.
#include <algorithm>
#include <map>

#include "client/views/profile/call_tree.h"
#include "client/views/profile/profile_formats.h"

namespace pmud {
namespace {

// Returns "main;parse;malloc ", with the space. A semicolon inside a name becomes a colon.
std::string PathTo(const CallTree& tree, uint32_t node) {
  std::vector<uint32_t> names;
  for (; node != 0; node = tree.nodes()[node].parent) names.push_back(tree.nodes()[node].name);
  std::string path;
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    std::ranges::replace_copy(tree.names()[*name].text, std::back_inserter(path), ';', ':');
    path += ';';
  }
  path.back() = ' ';
  return path;
}

}  // namespace

void WriteFolded(const Profile& profile, const Profile* before, Output& output) {
  CallTree tree;
  std::vector<uint32_t> ends = tree.Add(profile);
  std::vector<uint32_t> earlier_ends;
  if (before != nullptr) earlier_ends = tree.Add(*before);
  const std::vector<uint64_t> weights = tree.Weigh(profile, ends, profile.chosen_weight);
  std::vector<uint64_t> earlier_weights(weights.size());
  if (before != nullptr) earlier_weights = tree.Weigh(*before, earlier_ends, profile.chosen_weight);

  // Every node at which a stack of either profile ends gets a line.
  ends.insert(ends.end(), earlier_ends.begin(), earlier_ends.end());
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  struct Line {
    uint64_t earlier_weight = 0;
    uint64_t weight = 0;
  };
  std::map<std::string, Line> lines;
  for (const uint32_t node : ends) {
    Line& line = lines[PathTo(tree, node)];
    line.earlier_weight += earlier_weights[node];
    line.weight += weights[node];
  }
  for (const auto& [path, line] : lines) {
    if (before != nullptr) {
      output.Write(fmt::format("{}{} {}\n", path, line.earlier_weight, line.weight));
    } else {
      output.Write(fmt::format("{}{}\n", path, line.weight));
    }
  }
}

}  // namespace pmud
