// Merges the stacks of one or more profiles into a tree, as a flame graph draws it.
//
// Frames are merged by name, from the outermost inwards, so two builds of a program share a tree.
// The labels of --by form the levels next to the root.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string>
#include <vector>

#include "client/views/profile/profile.h"

namespace pmud {

class CallTree {
 public:
  struct Name {
    std::string text;
    std::string module;  // It is empty for a label of --by.
  };
  struct Node {
    uint32_t parent = 0;
    uint32_t name = 0;
  };

  // Returns, for each of the profile's rows, the node at which its stack ends.
  std::vector<uint32_t> Add(const Profile& profile);
  // Returns each node's own value of one weight, without its children's. `nodes` is what Add
  // returned for this profile. The result covers only the nodes that exist so far.
  std::vector<uint64_t> Weigh(const Profile& profile, const std::vector<uint32_t>& nodes,
                              size_t weight) const;

  // The first node is the root, and every other comes after its parent.
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Name>& names() const { return names_; }

 private:
  uint32_t NameNumber(const std::string& text, const std::string& module);
  uint32_t Child(uint32_t parent, uint32_t name);

  std::vector<Node> nodes_{1};
  std::vector<Name> names_{{"all", ""}};
  boost::unordered_flat_map<std::string, uint32_t> name_numbers_;
  // The key is a node's parent and its name.
  boost::unordered_flat_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
};

}  // namespace pmud
