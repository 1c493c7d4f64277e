#include "symbolizer/frames/call_endings.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

namespace pmud {
namespace {

// Those of the C and C++ libraries.
bool IsKnownNotToReturn(std::string_view function) {
  constexpr auto kNames = std::to_array<std::string_view>({"abort",
                                                           "exit",
                                                           "_exit",
                                                           "_Exit",
                                                           "quick_exit",
                                                           "pthread_exit",
                                                           "thrd_exit",
                                                           "err",
                                                           "errx",
                                                           "verr",
                                                           "verrx",
                                                           "longjmp",
                                                           "_longjmp",
                                                           "siglongjmp",
                                                           "__longjmp_chk",
                                                           "__assert_fail",
                                                           "__stack_chk_fail",
                                                           "__chk_fail",
                                                           "_Unwind_Resume",
                                                           "__cxa_throw",
                                                           "__cxa_rethrow",
                                                           "__cxa_bad_cast",
                                                           "__cxa_bad_typeid",
                                                           "__cxa_call_unexpected",
                                                           "__cxa_throw_bad_array_new_length",
                                                           "_ZSt9terminatev"});
  const bool is_throw_of_std =
      function.starts_with("_ZSt") && function.find("__throw_") != std::string_view::npos;
  return is_throw_of_std || std::ranges::count(kNames, function) > 0;
}

}  // namespace

bool CallEndings::MayImportReturn(Address got_entry) const {
  const auto entry = got_.find(got_entry);
  return entry == got_.end() || !IsKnownNotToReturn(entry->second.function);
}

bool CallEndings::MayReturn(const Instruction& call, int depth) {
  constexpr int kMaxDepth = 16;
  if (!call.destination) return !call.refers_to || MayImportReturn(*call.refers_to);
  const Address callee = *call.destination;
  if (const auto known = may_return_.find(callee); known != may_return_.end()) return known->second;
  if (depth == kMaxDepth) return true;
  may_return_[callee] = true;  // For a recursive call.
  const bool may_return = ReachesReturn(callee, depth);
  may_return_[callee] = may_return;
  return may_return;
}

std::span<const PossibleBranch> CallEndings::FarBranchesTo(Address address) {
  if (!far_branches_) far_branches_ = file_.FindLongBranches();
  const auto is_before = [](const PossibleBranch& a, const PossibleBranch& b) {
    return a.destination < b.destination;
  };
  const auto [first, last] = std::equal_range(far_branches_->cbegin(), far_branches_->cend(),
                                              PossibleBranch{address, 0}, is_before);
  return {first, last};
}

bool CallEndings::ReachesReturn(Address entry, int depth) {
  if (const std::optional<Address> got_entry = GotEntryOfStub(file_.CodeAt(entry), entry))
    return MayImportReturn(*got_entry);

  using enum Instruction::Flow;
  constexpr size_t kMaxInstructions = 5000;
  std::set<Address> seen;
  std::vector<Address> pending{entry};
  while (!pending.empty()) {
    const Address at = pending.back();
    pending.pop_back();
    if (!seen.insert(at).second) continue;
    const std::optional<Instruction> instruction = Decode(file_.CodeAt(at), at);
    if (!instruction || seen.size() > kMaxInstructions) return true;
    const Instruction::Flow flow = instruction->flow;
    if (flow == kReturn || flow == kIndirectJump) return true;
    if (flow == kJump) pending.push_back(*instruction->destination);
    const bool goes_on = flow == kCall ? MayReturn(*instruction, depth + 1) : MayGoOn(*instruction);
    if (goes_on) pending.push_back(instruction->end);
  }
  return false;
}

}  // namespace pmud
