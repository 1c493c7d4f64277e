// Adds up calls by the path of traced calls that led to them. Each path is a node of the tree.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "client/views/tree/open_calls.h"

namespace pmud {

class PathTotals {
 public:
  static constexpr size_t kMaxNodes = 1'000'000;
  static constexpr uint32_t kRoot = 0;

  struct Node {
    uint32_t parent = kRoot;
    uint32_t function = 0;
    uint64_t count = 0;
    std::array<uint64_t, pb::Ending_ARRAYSIZE> by_ending{};
    // How many of the calls have neither a duration nor an age.
    uint64_t untimed = 0;
    // The time of the others, less that of the timed calls within them.
    int64_t own_ns = 0;
  };

  explicit PathTotals(const StackPaths& paths, size_t max_nodes = kMaxNodes)
      : open_(paths), max_nodes_(max_nodes) {}

  // Give it the calls in their sorted order.
  void Add(TimedCall call);

  // The root stands for no call. Every other node comes after its parent.
  const std::vector<Node>& nodes() const { return nodes_; }

  // These count the calls that the user should be told about.
  uint64_t calls_without_room() const { return calls_without_room_; }
  uint64_t calls_without_end_or_stack() const { return calls_without_end_or_stack_; }
  uint64_t overlapping_calls() const { return open_.overlapping_calls(); }

 private:
  static constexpr uint32_t kNoRoom = UINT32_MAX;

  uint32_t ChildOf(uint32_t parent, uint32_t function);

  OpenCalls open_;
  const size_t max_nodes_;
  std::vector<Node> nodes_{1};
  // The key is the arguments of ChildOf.
  boost::unordered_flat_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
  uint64_t calls_without_room_ = 0;
  uint64_t calls_without_end_or_stack_ = 0;
};

}  // namespace pmud
