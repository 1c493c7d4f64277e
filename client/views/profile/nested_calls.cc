#include "client/views/profile/nested_calls.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <utility>

namespace pmud {
namespace {

using Row = Profile::Row;
using Frames = std::span<const uint32_t>;  // The innermost comes first.

// A tail caller's rows may weigh less than the calls that it jumped to. Each round passes that
// excess one caller further out, and this limits the rounds.
constexpr int kMaxRounds = 16;

// Splits `amount` in proportion to `sizes`. The parts add up to it exactly, unless all sizes are 0.
std::vector<uint64_t> Apportion(uint64_t amount, std::vector<uint64_t> sizes) {
  __uint128_t left = 0;
  for (const uint64_t size : sizes) left += size;
  for (uint64_t& size : sizes) {
    const auto part = static_cast<uint64_t>(left == 0 ? 0 : __uint128_t{amount} * size / left);
    left -= size;
    amount -= part;
    size = part;
  }
  return sizes;
}

// The calls of one function from one stack, where some row has that function as its tail caller.
struct TailCaller {
  std::vector<size_t> rows;  // The function's own rows.
  size_t depth = 0;          // How many frames lie outside the function.
  uint32_t root = 0;         // The root of the tree of the rows that it jumped to.
};

// Arranges the rows in trees by their stacks, so that what lies inside a call is below its node.
//
// Rows that have a tail caller go into a separate tree for that caller, and the tree's total is
// then taken off the caller's rows. That way a loop of tail calls cannot make a tree ever deeper.
class CallForest {
 public:
  explicit CallForest(const Profile& profile) : profile_(profile) {
    std::map<std::string_view, uint32_t> numbers;
    for (const Profile::Frame& frame : profile.frames)
      names_.push_back(numbers.try_emplace(frame.name, numbers.size()).first->second);
    ListTailCallers();
    for (const Row& row : profile.rows) callers_of_rows_.push_back(FindTailCaller(row));
    for (size_t row = 0; row < profile.rows.size(); ++row) AddRow(row);
  }

  // Returns each row's value of one weight, without the probed calls inside it.
  std::vector<uint64_t> SelfValues(size_t weight) const;
  std::vector<uint32_t> FramesWithTailCallers(size_t row) const;
  // Fills in the profile's `nesting`, and each row's node in that.
  void Outline(Profile& profile) const;

 private:
  static constexpr uint32_t kNoParent = UINT32_MAX;

  // Rows can lie inside each other only if they agree on these two.
  struct Group {
    std::vector<Profile::Label> labels;
    bool is_cut = false;

    auto operator<=>(const Group&) const = default;
  };
  struct TailCallerKey {
    uint32_t probe = 0;
    Group group;
    std::vector<uint32_t> callers;

    auto operator<=>(const TailCallerKey&) const = default;
  };
  // Down a tree, a function alternates with the call site in it that leads to the next function.
  enum class Edge : uint32_t { kFunction, kCallSite };

  static Group GroupOf(const Row& row) { return {row.labels, row.is_cut}; }

  // Returns the row's frames without the probed function, and without those inlined into it.
  Frames CallersOf(const Row& row) const {
    const auto function = std::ranges::find_if(
        row.frames, [this](uint32_t frame) { return !profile_.frames[frame].is_inlined; });
    if (function == row.frames.end()) return {};
    return {function + 1, row.frames.end()};
  }

  uint32_t FunctionFrameOf(const Row& row) const {
    return row.frames[row.frames.size() - CallersOf(row).size() - 1];
  }

  uint32_t AddNode(uint32_t parent) {
    parents_.push_back(parent);
    return parents_.size() - 1;
  }

  uint32_t Child(uint32_t parent, Edge edge, uint32_t number) {
    const auto [known, is_new] = children_.try_emplace({parent, edge, number}, parents_.size());
    return is_new ? AddNode(parent) : known->second;
  }

  void ListTailCallers();
  const TailCaller* FindTailCaller(const Row& row) const;
  // Returns the tail caller that all calls of `caller` have, or null if they differ.
  const TailCaller* CommonTailCallerOf(const TailCaller& caller) const;
  bool IsOnStack(const TailCaller& caller, const Row& row) const;
  void AddRow(size_t index);
  std::vector<uint64_t> SpreadOverCallers(const std::vector<uint64_t>& totals,
                                          const std::vector<uint64_t>& room) const;

  const Profile& profile_;
  std::vector<uint32_t> names_;  // For each frame, a number that stands for its name.
  std::map<TailCallerKey, TailCaller> tail_callers_;
  // For each probe that is a tail caller, the depths at which it occurs, deepest first.
  std::map<uint32_t, std::set<size_t, std::greater<>>> depths_;
  std::vector<const TailCaller*> callers_of_rows_;  // Each row's tail caller, or null.

  std::vector<uint32_t> parents_;  // Each node's parent, which always comes before it.
  std::map<Group, uint32_t> roots_;
  // The key is the arguments of Child.
  boost::unordered_flat_map<std::tuple<uint32_t, Edge, uint32_t>, uint32_t> children_;
  std::vector<uint32_t> nodes_of_rows_;
};

void CallForest::ListTailCallers() {
  for (const Row& row : profile_.rows) {
    if (row.tail_caller) depths_.try_emplace(*row.tail_caller);
  }
  for (size_t index = 0; index < profile_.rows.size(); ++index) {
    const Row& row = profile_.rows[index];
    if (!depths_.contains(row.probe)) continue;
    const Frames callers = CallersOf(row);
    TailCaller& caller = tail_callers_[{row.probe, GroupOf(row), {callers.begin(), callers.end()}}];
    if (caller.rows.empty()) caller = {.depth = callers.size(), .root = AddNode(kNoParent)};
    caller.rows.push_back(index);
    depths_[row.probe].insert(callers.size());
  }
}

// Whether the row's stack has the caller's function at the caller's depth. That happens under a
// uretprobe, which does not see jumps and so names every enclosing call as a tail caller.
bool CallForest::IsOnStack(const TailCaller& caller, const Row& row) const {
  const uint32_t function = FunctionFrameOf(profile_.rows[caller.rows.front()]);
  return names_[row.frames[row.frames.size() - caller.depth - 1]] == names_[function];
}

// A row names only its tail caller's probe. This finds the innermost call of that probe whose own
// callers are the row's outer frames. In a recursive function the row itself fits that description.
// It is taken only if nothing else does, which means that the function jumped back to its own
// entry.
const TailCaller* CallForest::FindTailCaller(const Row& row) const {
  if (!row.tail_caller) return nullptr;
  const Frames callers = CallersOf(row);
  const TailCaller* itself = nullptr;
  for (const size_t depth : depths_.at(*row.tail_caller)) {
    if (depth > callers.size()) continue;
    const Frames outer = callers.last(depth);
    const auto found =
        tail_callers_.find({*row.tail_caller, GroupOf(row), {outer.begin(), outer.end()}});
    if (found == tail_callers_.end()) continue;
    const bool is_itself = depth == callers.size() && row.probe == *row.tail_caller;
    if (!is_itself) return &found->second;
    itself = &found->second;
  }
  return itself;
}

// A row belongs to the node of its function. The calls that it makes lie below, under their call
// sites.
void CallForest::AddRow(size_t index) {
  const Row& row = profile_.rows[index];
  Frames frames = row.frames;
  uint32_t node = 0;
  if (const TailCaller* caller = callers_of_rows_[index]) {
    node = caller->root;
    frames = frames.first(frames.size() - caller->depth);
  } else {
    const auto [root, is_new] = roots_.try_emplace(GroupOf(row), parents_.size());
    node = is_new ? AddNode(kNoParent) : root->second;
  }
  for (size_t i = frames.size(); i-- > 0;) {
    node = Child(node, Edge::kFunction, names_[frames[i]]);
    if (i > 0) node = Child(node, Edge::kCallSite, frames[i]);
  }
  nodes_of_rows_.push_back(node);
}

// Returns, for each node, the weight of the calls that it jumped to. A tail caller's total is
// shared among its rows in proportion to their `room`, which is their weight that is not yet
// accounted for. Any excess must belong to calls that have no duration: those that did not return
// or were left out.
std::vector<uint64_t> CallForest::SpreadOverCallers(const std::vector<uint64_t>& totals,
                                                    const std::vector<uint64_t>& room) const {
  std::vector<uint64_t> spread(parents_.size());
  for (const auto& [key, caller] : tail_callers_) {
    std::vector<uint64_t> rooms;
    std::vector<uint64_t> untimed;
    uint64_t excess = totals[caller.root];
    for (const size_t index : caller.rows) {
      const Row& row = profile_.rows[index];
      rooms.push_back(room[nodes_of_rows_[index]]);
      untimed.push_back(row.count == 0 ? 1 : row.count - row.durations.count());
      excess -= std::min(excess, rooms.back());
    }
    const std::vector<uint64_t> held = Apportion(totals[caller.root] - excess, rooms);
    const std::vector<uint64_t> passed_on = Apportion(excess, untimed);
    for (size_t i = 0; i < caller.rows.size(); ++i)
      spread[nodes_of_rows_[caller.rows[i]]] += held[i] + passed_on[i];
  }
  return spread;
}

// page/script/nesting.js does the same for the calls that are selected on the page.
std::vector<uint64_t> CallForest::SelfValues(size_t weight) const {
  std::vector<uint64_t> own(parents_.size());
  std::map<uint32_t, std::vector<size_t>> rows_of_nodes;
  for (size_t row = 0; row < profile_.rows.size(); ++row) {
    own[nodes_of_rows_[row]] += profile_.rows[row].values[weight].value_or(0);
    rows_of_nodes[nodes_of_rows_[row]].push_back(row);
  }

  // For each node, `room` is its own weight less the calls that the stacks show inside it, and
  // `after_jumps` is the weight of the calls that it jumped to. The second needs the totals of
  // other trees, which need it in turn, so both are worked out again until nothing changes.
  std::vector<uint64_t> room(parents_.size());
  std::vector<uint64_t> after_jumps(parents_.size());
  for (int round = 0; round < kMaxRounds; ++round) {
    std::vector<uint64_t> totals(parents_.size());
    for (size_t node = parents_.size(); node-- > 0;) {
      room[node] = own[node] - std::min(own[node], totals[node]);
      totals[node] += std::max(room[node], after_jumps[node]);
      if (parents_[node] != kNoParent) totals[parents_[node]] += totals[node];
    }
    std::vector<uint64_t> spread = SpreadOverCallers(totals, room);
    if (spread == after_jumps) break;
    after_jumps = std::move(spread);
  }

  // What remains of a node is shared among its rows.
  std::vector<uint64_t> self(profile_.rows.size());
  for (const auto& [node, rows] : rows_of_nodes) {
    std::vector<uint64_t> values;
    values.reserve(rows.size());
    for (const size_t row : rows) values.push_back(profile_.rows[row].values[weight].value_or(0));
    const std::vector<uint64_t> parts =
        Apportion(room[node] - std::min(room[node], after_jumps[node]), values);
    for (size_t i = 0; i < rows.size(); ++i) self[rows[i]] = parts[i];
  }
  return self;
}

const TailCaller* CallForest::CommonTailCallerOf(const TailCaller& caller) const {
  const TailCaller* first = callers_of_rows_[caller.rows.front()];
  const bool all_agree = std::ranges::all_of(
      caller.rows, [&](size_t index) { return callers_of_rows_[index] == first; });
  return all_agree ? first : nullptr;
}

// A row names only its innermost tail caller. The chain can be followed further out for as long as
// all the calls of a caller have the same tail caller themselves.
std::vector<uint32_t> CallForest::FramesWithTailCallers(size_t row) const {
  const Row& own = profile_.rows[row];
  std::vector<uint32_t> frames = own.frames;
  std::set<const TailCaller*> seen;
  const TailCaller* caller = callers_of_rows_[row];
  size_t inner_depth = CallersOf(own).size();
  while (caller != nullptr && !seen.contains(caller)) {
    seen.insert(caller);
    const bool has_jumped = caller->depth == inner_depth || !IsOnStack(*caller, own);
    inner_depth = caller->depth;
    const bool is_in_profile = std::ranges::any_of(
        caller->rows, [this](size_t index) { return profile_.rows[index].count > 0; });
    if (has_jumped && is_in_profile) {
      frames.insert(frames.end() - static_cast<ptrdiff_t>(caller->depth),
                    FunctionFrameOf(profile_.rows[caller->rows.front()]));
    }
    caller = CommonTailCallerOf(*caller);
  }
  return frames;
}

// A node without a row only passes its total on to its parent, so the outline leaves it out.
void CallForest::Outline(Profile& profile) const {
  std::vector<bool> has_row(parents_.size());
  for (const uint32_t node : nodes_of_rows_) has_row[node] = true;
  Profile::Nesting& nesting = profile.nesting;
  std::vector<uint32_t> kept(parents_.size());  // The node's number, or that of the next above it.
  for (size_t node = 0; node < parents_.size(); ++node) {
    const bool is_root = parents_[node] == kNoParent;
    if (!is_root && !has_row[node]) {
      kept[node] = kept[parents_[node]];
      continue;
    }
    kept[node] = nesting.parents.size();
    nesting.parents.push_back(is_root ? std::nullopt : std::optional(kept[parents_[node]]));
  }
  for (size_t row = 0; row < nodes_of_rows_.size(); ++row)
    profile.rows[row].nesting_node = kept[nodes_of_rows_[row]];
  for (const auto& [key, caller] : tail_callers_) {
    std::vector<uint32_t>& nodes = nesting.tail_callers.emplace_back(1, kept[caller.root]);
    for (const size_t row : caller.rows) nodes.push_back(kept[nodes_of_rows_[row]]);
  }
}

}  // namespace

void CountNestedCallsOnce(Profile& profile) {
  for (Row& row : profile.rows) {
    for (const std::optional<uint64_t>& value : row.values) row.self.push_back(value.value_or(0));
  }
  if (!profile.header.has_returns()) return;

  const CallForest forest(profile);
  if (profile.timeline) forest.Outline(profile);
  for (size_t weight = 0; weight < profile.weights.size(); ++weight) {
    if (!profile.weights[weight].is_inclusive) continue;
    const std::vector<uint64_t> self = forest.SelfValues(weight);
    for (size_t row = 0; row < self.size(); ++row) profile.rows[row].self[weight] = self[row];
  }
  // The forest reads the rows' frames, so none is replaced until all the new ones are known.
  std::vector<std::vector<uint32_t>> frames;
  frames.reserve(profile.rows.size());
  for (size_t row = 0; row < profile.rows.size(); ++row)
    frames.push_back(forest.FramesWithTailCallers(row));
  for (size_t row = 0; row < frames.size(); ++row)
    profile.rows[row].frames = std::move(frames[row]);
}

}  // namespace pmud
