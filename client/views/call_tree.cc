#include "client/views/call_tree.h"

#include "common/text.h"

namespace pmud {

uint32_t CallTree::NameNumber(const std::string& text, const std::string& module) {
  const auto [known, is_new] = name_numbers_.try_emplace(text, names_.size());
  if (is_new) names_.push_back({Printable(text), Printable(BaseName(module))});
  return known->second;
}

uint32_t CallTree::Child(uint32_t parent, uint32_t name) {
  const auto [known, is_new] = children_.try_emplace({parent, name}, nodes_.size());
  if (is_new) nodes_.push_back({parent, name});
  return known->second;
}

std::vector<uint32_t> CallTree::Add(const Profile& profile) {
  std::vector<uint32_t> names;
  names.reserve(profile.frames.size());
  for (const Profile::Frame& frame : profile.frames)
    names.push_back(NameNumber(frame.name, frame.module));
  std::vector<uint32_t> ends;
  for (const Profile::Row& row : profile.rows) {
    uint32_t node = 0;
    for (const Profile::Label& label : row.labels) node = Child(node, NameNumber(label.text, ""));
    if (row.is_cut) node = Child(node, NameNumber("[cut]", ""));
    for (auto frame = row.frames.rbegin(); frame != row.frames.rend(); ++frame)
      node = Child(node, names[*frame]);
    ends.push_back(node);
  }
  return ends;
}

CallTree::Values CallTree::Weigh(const Profile& profile, const std::vector<uint32_t>& nodes,
                                 size_t weight) const {
  const std::vector<uint64_t> zeros(nodes_.size());
  Values values{zeros, zeros, zeros};
  auto& [own, self, total] = values;
  for (size_t row = 0; row < nodes.size(); ++row)
    own[nodes[row]] += profile.rows[row].values[weight].value_or(0);
  for (size_t node = nodes_.size(); node-- > 0;) {
    self[node] =
        own[node] - (profile.weights[weight].is_inclusive ? std::min(own[node], total[node]) : 0);
    total[node] += self[node];
    if (node > 0) total[nodes_[node].parent] += total[node];
  }
  return values;
}

}  // namespace pmud
