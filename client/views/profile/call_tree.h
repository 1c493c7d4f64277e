// The stacks of one or more profiles, merged from their outermost frames by name.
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
    std::string module;  // empty for a label of --by
  };
  struct Node {
    uint32_t parent = 0;
    uint32_t name = 0;
  };

  // Returns the node of each of its rows.
  std::vector<uint32_t> Add(const Profile& profile);
  // Each node's own weight, without its children's. Every profile must have been added.
  std::vector<uint64_t> Weigh(const Profile& profile, const std::vector<uint32_t>& nodes,
                              size_t weight) const;

  // The first is the root, and each comes after its parent.
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Name>& names() const { return names_; }

 private:
  uint32_t NameNumber(const std::string& text, const std::string& module);
  uint32_t Child(uint32_t parent, uint32_t name);

  std::vector<Node> nodes_{1};
  std::vector<Name> names_{{"all", ""}};
  boost::unordered_flat_map<std::string, uint32_t> name_numbers_;
  boost::unordered_flat_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
};

}  // namespace pmud
