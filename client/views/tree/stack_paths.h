// Gives each whole stack a number, from which it is quick to find the stacks of its callers.
//
// The stacks form a tree, with their outermost frames at the top. A path is a node of it.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "trace/model.h"

namespace pmud {

class StackPaths {
 public:
  using Path = uint32_t;
  // This is for a stack that is cut or absent, and for new ones once there are kMaxPaths.
  static constexpr Path kUnknown = 0;
  // This is the stack without any frame.
  static constexpr Path kEmpty = 1;
  static constexpr size_t kMaxPaths = 2'000'000;

  Path Add(const Stack& stack);

  // Returns the stack without its innermost frame.
  Path CallersOf(Path path) const { return nodes_[path].callers; }
  // Equal numbers stand for equal names of the innermost function. It is 0 if that has no name.
  uint64_t FunctionOf(Path path) const { return nodes_[path].function; }

 private:
  struct Node {
    Path callers = kUnknown;
    uint64_t function = 0;
  };

  std::vector<Node> nodes_{2};
  // The key is a path, and a hash of the frame that is added to it.
  boost::unordered_flat_map<std::pair<Path, uint64_t>, Path> longer_paths_;
};

}  // namespace pmud
