#include "client/views/profile/call_tree.h"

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

std::vector<uint64_t> CallTree::Weigh(const Profile& profile, const std::vector<uint32_t>& nodes,
                                      size_t weight) const {
  std::vector<uint64_t> self(nodes_.size());
  for (size_t row = 0; row < nodes.size(); ++row)
    self[nodes[row]] += profile.rows[row].self[weight];
  return self;
}

}  // namespace pmud
