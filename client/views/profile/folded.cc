// A line for each stack, outermost frame first, and its weight: what flame graph tools read. A diff
// has two weights a line, the earlier first.
#include <algorithm>
#include <map>

#include "client/views/profile/call_tree.h"
#include "client/views/profile/profile_formats.h"

namespace pmud {
namespace {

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
  const std::vector<uint32_t> earlier_ends =
      before != nullptr ? tree.Add(*before) : std::vector<uint32_t>();
  const std::vector<uint64_t> weights = tree.Weigh(profile, ends, profile.chosen_weight);
  const std::vector<uint64_t> earlier_weights =
      tree.Weigh(before != nullptr ? *before : profile, earlier_ends, profile.chosen_weight);

  ends.insert(ends.end(), earlier_ends.begin(), earlier_ends.end());
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  std::map<std::string, std::pair<uint64_t, uint64_t>> lines;
  for (const uint32_t node : ends) {
    auto& [earlier, later] = lines[PathTo(tree, node)];
    earlier += earlier_weights[node];
    later += weights[node];
  }
  for (const auto& [path, both] : lines) {
    output.Write(before != nullptr ? fmt::format("{}{} {}\n", path, both.first, both.second)
                                   : fmt::format("{}{}\n", path, both.second));
  }
}

}  // namespace pmud
