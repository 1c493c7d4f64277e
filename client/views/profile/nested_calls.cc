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
using Frames = std::span<const uint32_t>;  // innermost first

// Each round passes what a tail caller's own weight cannot hold one step further out.
constexpr int kMaxRounds = 16;

// Splits `amount` in proportion to `sizes`, and exactly, unless those are all 0.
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

// The calls of one function from one stack, where some row names that function as its tail caller.
struct TailCaller {
  std::vector<size_t> rows;
  size_t depth = 0;   // how many frames lie outside it
  uint32_t root = 0;  // of the tree of the rows that name it
};

// The rows as a forest. Those with a tail caller are in a tree of its own, whose total is taken off
// that caller's rows. So a loop of tail calls makes no tree deeper.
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

  // By row.
  std::vector<uint64_t> SelfValues(size_t weight) const;
  std::vector<uint32_t> FramesWithTailCallers(size_t row) const;

 private:
  static constexpr uint32_t kNoParent = UINT32_MAX;

  using Labels = std::vector<Profile::Label>;
  using TailCallerKey = std::tuple<uint32_t, Labels, bool, std::vector<uint32_t>>;
  enum class Edge : uint32_t { kFunction, kCallSite };

  // Without the innermost function, and those inlined into it.
  Frames CallersOf(const Row& row) const {
    const auto function = std::ranges::find_if(
        row.frames, [this](uint32_t frame) { return !profile_.frames[frame].is_inlined; });
    return {function == row.frames.end() ? function : function + 1, row.frames.end()};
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
  bool IsOnStack(const TailCaller& caller, const Row& row) const;
  void AddRow(size_t index);
  std::vector<uint64_t> SpreadOverCallers(const std::vector<uint64_t>& totals,
                                          const std::vector<uint64_t>& room) const;

  const Profile& profile_;
  std::vector<uint32_t> names_;  // a number for each frame's name
  std::map<TailCallerKey, TailCaller> tail_callers_;
  std::map<uint32_t, std::set<size_t, std::greater<>>> depths_;  // of each probe's tail callers
  std::vector<const TailCaller*> callers_of_rows_;

  std::vector<uint32_t> parents_;  // by node; each comes after its parent
  std::map<std::pair<Labels, bool>, uint32_t> roots_;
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
    TailCaller& caller =
        tail_callers_[{row.probe, row.labels, row.is_cut, {callers.begin(), callers.end()}}];
    if (caller.rows.empty()) caller = {.depth = callers.size(), .root = AddNode(kNoParent)};
    caller.rows.push_back(index);
    depths_[row.probe].insert(callers.size());
  }
}

// Whether the row's stack has the caller's function in the caller's place.
bool CallForest::IsOnStack(const TailCaller& caller, const Row& row) const {
  const uint32_t function = FunctionFrameOf(profile_.rows[caller.rows.front()]);
  return names_[row.frames[row.frames.size() - caller.depth - 1]] == names_[function];
}

// It is the innermost whose callers are the row's too. Under recursion the row itself is such a
// one, and is taken only for want of another: the function has then jumped back to its own entry.
const TailCaller* CallForest::FindTailCaller(const Row& row) const {
  if (!row.tail_caller) return nullptr;
  const Frames callers = CallersOf(row);
  const TailCaller* itself = nullptr;
  for (const size_t depth : depths_.at(*row.tail_caller)) {
    if (depth > callers.size()) continue;
    const Frames outer = callers.last(depth);
    const auto found = tail_callers_.find(
        {*row.tail_caller, row.labels, row.is_cut, {outer.begin(), outer.end()}});
    if (found == tail_callers_.end()) continue;
    if (depth < callers.size() || row.probe != *row.tail_caller) return &found->second;
    itself = &found->second;
  }
  return itself;
}

// A row ends at its function's node, and the calls that it makes lie below that, by their sites.
void CallForest::AddRow(size_t index) {
  const Row& row = profile_.rows[index];
  Frames frames = row.frames;
  uint32_t node = 0;
  if (const TailCaller* caller = callers_of_rows_[index]) {
    node = caller->root;
    frames = frames.first(frames.size() - caller->depth);
  } else {
    const auto [root, is_new] = roots_.try_emplace({row.labels, row.is_cut}, parents_.size());
    node = is_new ? AddNode(kNoParent) : root->second;
  }
  for (size_t i = frames.size(); i-- > 0;) {
    node = Child(node, Edge::kFunction, names_[frames[i]]);
    if (i > 0) node = Child(node, Edge::kCallSite, frames[i]);
  }
  nodes_of_rows_.push_back(node);
}

// Returns, by node, the weight of the calls that name it as their tail caller. What exceeds the
// `room` of its rows belongs to those of its calls that did not return, or that were left out.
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

std::vector<uint64_t> CallForest::SelfValues(size_t weight) const {
  std::vector<uint64_t> own(parents_.size());
  std::map<uint32_t, std::vector<size_t>> rows_of_nodes;
  for (size_t row = 0; row < profile_.rows.size(); ++row) {
    own[nodes_of_rows_[row]] += profile_.rows[row].values[weight].value_or(0);
    rows_of_nodes[nodes_of_rows_[row]].push_back(row);
  }

  std::vector<uint64_t> room(parents_.size());  // `own` less the calls that the stacks show within
  std::vector<uint64_t> after_jumps(parents_.size());
  for (int round = 0; round < kMaxRounds; ++round) {
    std::vector<uint64_t> totals(parents_.size());
    for (size_t node = parents_.size(); node-- > 0;) {
      room[node] = own[node] - std::min(own[node], totals[node]);
      totals[node] += std::max(room[node], after_jumps[node]);
      if (parents_[node] != kNoParent) totals[parents_[node]] += totals[node];
    }
    const std::vector<uint64_t> before =
        std::exchange(after_jumps, SpreadOverCallers(totals, room));
    if (after_jumps == before) break;
  }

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

// A row names only its innermost tail caller. The chain goes on for as long as all the calls of a
// caller agree on theirs.
std::vector<uint32_t> CallForest::FramesWithTailCallers(size_t row) const {
  const Row& own = profile_.rows[row];
  std::vector<uint32_t> frames = own.frames;
  std::set<const TailCaller*> seen;
  const TailCaller* caller = callers_of_rows_[row];
  size_t inner_depth = CallersOf(own).size();
  while (caller != nullptr && seen.insert(caller).second) {
    const bool has_jumped =
        std::exchange(inner_depth, caller->depth) == caller->depth || !IsOnStack(*caller, own);
    const bool is_in_profile = std::ranges::any_of(
        caller->rows, [this](size_t index) { return profile_.rows[index].count > 0; });
    if (has_jumped && is_in_profile) {
      frames.insert(frames.end() - static_cast<ptrdiff_t>(caller->depth),
                    FunctionFrameOf(profile_.rows[caller->rows.front()]));
    }
    const TailCaller* next = callers_of_rows_[caller->rows.front()];
    const bool agree = std::ranges::all_of(
        caller->rows, [&](size_t index) { return callers_of_rows_[index] == next; });
    caller = agree ? next : nullptr;
  }
  return frames;
}

}  // namespace

void CountNestedCallsOnce(Profile& profile) {
  for (Row& row : profile.rows) {
    for (const std::optional<uint64_t>& value : row.values) row.self.push_back(value.value_or(0));
  }
  if (!profile.header.has_returns()) return;

  const CallForest forest(profile);
  for (size_t weight = 0; weight < profile.weights.size(); ++weight) {
    if (!profile.weights[weight].is_inclusive) continue;
    const std::vector<uint64_t> self = forest.SelfValues(weight);
    for (size_t row = 0; row < self.size(); ++row) profile.rows[row].self[weight] = self[row];
  }
  std::vector<std::vector<uint32_t>> frames;
  frames.reserve(profile.rows.size());
  for (size_t row = 0; row < profile.rows.size(); ++row)
    frames.push_back(forest.FramesWithTailCallers(row));
  for (size_t row = 0; row < frames.size(); ++row)
    profile.rows[row].frames = std::move(frames[row]);
}

}  // namespace pmud
