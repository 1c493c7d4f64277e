#include "client/views/tree/tree_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

using Node = PathTotals::Node;

// A deeper row has its depth as a number, or a recursion would fill gigabytes with spaces.
constexpr size_t kMaxIndentedDepth = 100;
constexpr size_t kTimeWidth = 8;

// The calls of several fibers can overlap, and so add up to more than their parent.
uint64_t OwnNs(const Node& node) { return std::max<int64_t>(node.own_ns, 0); }

std::vector<uint64_t> TotalsOf(const std::vector<Node>& nodes) {
  std::vector<uint64_t> totals(nodes.size());
  for (size_t index = nodes.size(); index-- > 1;) {
    totals[index] += OwnNs(nodes[index]);
    totals[nodes[index].parent] += totals[index];
  }
  return totals;
}

// The children of each node are in the order in which they are shown.
std::vector<std::vector<uint32_t>> ChildrenOf(const std::vector<Node>& nodes,
                                              const std::vector<uint64_t>& totals,
                                              const std::vector<std::string>& names) {
  std::vector<std::vector<uint32_t>> children(nodes.size());
  for (uint32_t index = 1; index < nodes.size(); ++index)
    children[nodes[index].parent].push_back(index);
  const auto comes_first = [&](uint32_t a, uint32_t b) {
    return std::tie(totals[b], nodes[b].count, names[nodes[a].function]) <
           std::tie(totals[a], nodes[a].count, names[nodes[b].function]);
  };
  for (std::vector<uint32_t>& siblings : children) std::ranges::sort(siblings, comes_first);
  return children;
}

// Calls that did not return took at least the time that is known of them.
std::string TimeText(const Node& node, uint64_t ns) {
  if (node.by_ending[pb::ENDING_RETURN] == node.count) return FormatDuration(ns);
  if (node.untimed == node.count && ns == 0) return "?";
  return '>' + FormatDuration(ns);
}

std::string EndingsText(const Node& node) {
  std::vector<std::string> parts;
  for (size_t ending = pb::ENDING_RETURN + 1; ending < node.by_ending.size(); ++ending) {
    if (node.by_ending[ending] == 0) continue;
    parts.push_back(fmt::format("{} {}", WithCommas(node.by_ending[ending]),
                                EndingName(static_cast<pb::Ending>(ending))));
  }
  return parts.empty() ? "" : fmt::format("  ({})", fmt::join(parts, ", "));
}

std::string Indentation(size_t depth) {
  std::string text(2 * std::min(depth, kMaxIndentedDepth), ' ');
  if (depth > kMaxIndentedDepth) text += fmt::format("[{}] ", depth + 1);
  return text;
}

}  // namespace

void WriteTree(const std::vector<Node>& nodes, const std::vector<std::string>& names,
               Output& output) {
  if (nodes.size() == 1) return;
  const std::vector<uint64_t> totals = TotalsOf(nodes);
  const std::vector<std::vector<uint32_t>> children = ChildrenOf(nodes, totals, names);
  const uint64_t most_calls = std::ranges::max(nodes, {}, &Node::count).count;
  const size_t count_width = std::max(WithCommas(most_calls).size(), std::size("count") - 1);
  const auto numbers = [&](std::string_view count, std::string_view total, std::string_view own) {
    return fmt::format("{:>{}} {:>{}} {:>{}}  ", count, count_width, total, kTimeWidth, own,
                       kTimeWidth);
  };
  output.Write(output.Styled(Style::kStrong, numbers("count", "total", "own") + "function") + '\n');

  // A recursion may be deeper than our own stack could follow.
  struct Row {
    uint32_t node;
    size_t depth;
  };
  std::vector<Row> pending;
  const auto add_children = [&](uint32_t parent, size_t depth) {
    for (size_t i = children[parent].size(); i-- > 0;)
      pending.push_back({children[parent][i], depth});
  };
  add_children(PathTotals::kRoot, 0);
  while (!pending.empty()) {
    const Row row = pending.back();
    pending.pop_back();
    const Node& node = nodes[row.node];
    output.Write(numbers(WithCommas(node.count), TimeText(node, totals[row.node]),
                         TimeText(node, OwnNs(node))));
    output.Write(Indentation(row.depth) + output.Styled(Style::kName, names[node.function]) +
                 EndingsText(node) + '\n');
    output.FlushIfFull();
    add_children(row.node, row.depth + 1);
  }
}

}  // namespace pmud
