#include "daemon/why/kernel_stacks.h"

#include <algorithm>
#include <initializer_list>

#include "abi/hash.h"

namespace pmud {
namespace {

using Functions = std::span<const std::string_view>;
// Compilers add suffixes to names, and architectures prefixes, so these are parts of names.
using NameParts = std::initializer_list<std::string_view>;

// Past this, a new stack is unknown. A busy machine has a few thousand.
constexpr size_t kMaxKernelStacks = 100'000;

bool HasPart(std::string_view function, NameParts parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return function.find(part) != std::string_view::npos; });
}

bool AnyHasPart(Functions functions, NameParts parts) {
  return std::ranges::any_of(functions,
                             [&](std::string_view function) { return HasPart(function, parts); });
}

bool IsInterruptEntry(std::string_view function) {
  return HasPart(function,
                 {"sysvec_", "common_interrupt", "fred_extint", "xen_pv_evtchn", "el0_interrupt",
                  "el1_interrupt", "gic_handle_irq", "irq_exit", "run_ksoftirqd", "do_idle"});
}

// A packet for this machine is received in a soft interrupt, which its sender runs at once.
bool DeliversOwnPacket(Functions inside, Functions outside) {
  return AnyHasPart(inside, {"process_backlog"}) &&
         AnyHasPart(outside, {"__dev_queue_xmit", "netif_rx"}) &&
         std::ranges::none_of(outside, IsInterruptEntry);
}

// The innermost function that tells decides. A thread works for itself again on its way back from
// an interrupt to user mode, as when a signal kills it there.
KernelStack::Context ContextOf(Functions functions, bool is_whole) {
  using enum KernelStack::Context;
  for (size_t i = 0; i < functions.size(); ++i) {
    if (HasPart(functions[i],
                {"exit_to_user_mode", "irqentry_exit", "do_notify_resume", "do_exit"}))
      return kThread;
    if (IsInterruptEntry(functions[i])) return kInterrupt;
    if (HasPart(functions[i], {"handle_softirqs", "__do_softirq"}))
      return DeliversOwnPacket(functions.first(i), functions.subspan(i)) ? kThread : kInterrupt;
  }
  return is_whole && !functions.empty() ? kThread : kUnknown;
}

// A call such as `read` can wait for nearly anything, and only the code that it has reached tells.
std::optional<pb::Wait::Kind> WaitKindOf(Functions functions) {
  struct Sign {
    pb::Wait::Kind kind;
    NameParts parts;
  };
  const std::initializer_list<Sign> signs{
      {pb::Wait::KIND_LOCK,
       {"futex_", "mutex_lock", "rwsem_down", "percpu_rwsem_wait", "locks_lock_inode_wait",
        "fcntl_setlk", "do_semtimedop"}},
      {pb::Wait::KIND_SLEEP, {"nanosleep", "timerfd_read"}},
      {pb::Wait::KIND_POLL, {"do_sys_poll", "do_select", "ep_poll"}},
      {pb::Wait::KIND_PIPE,
       {"pipe_read", "pipe_write", "pipe_wait", "fifo_open", "pipe_prep", "splice_from_pipe_next"}},
      {pb::Wait::KIND_NETWORK,
       {"sock_recvmsg", "sock_sendmsg", "sock_read_iter", "sock_write_iter", "sock_alloc_send",
        "sk_wait_data", "sk_stream_wait", "unix_stream_", "unix_dgram_", "__skb_wait", "tcp_",
        "rpc_wait"}},
      {pb::Wait::KIND_DISK,
       {"io_schedule", "balance_dirty_pages", "folio_wait", "submit_bio_wait", "iomap_dio", "jbd2_",
        "ext4_", "xfs_", "xlog_", "btrfs_", "f2fs_", "blk_", "blkdev_"}}};
  for (const Sign& sign : signs) {
    if (AnyHasPart(functions, sign.parts)) return sign.kind;
  }
  return std::nullopt;
}

}  // namespace

KernelStack InterpretKernelStack(std::vector<std::string_view> functions, bool is_whole) {
  const auto is_own = [](std::string_view function) {
    return !HasPart(function, {"bpf_prog_", "bpf_trace_", "bpf_get_stack", "__traceiter_"});
  };
  functions.erase(functions.begin(), std::ranges::find_if(functions, is_own));
  KernelStack stack{.context = ContextOf(functions, is_whole), .wait_kind = WaitKindOf(functions)};
  stack.is_in_page_fault = AnyHasPart(
      functions, {"page_fault", "handle_mm_fault", "do_user_addr_fault", "do_mem_abort"});
  stack.is_in_uprobe = AnyHasPart(functions, {"uprobe", "exc_int3", "exc_debug"});
  stack.is_sending_signal =
      AnyHasPart(functions, {"send_sig", "complete_signal", "signal_wake_up"});
  stack.functions = std::move(functions);
  return stack;
}

std::string_view KernelStacks::NameOf(uint64_t address) {
  const auto [known, is_new] = name_of_address_.try_emplace(address);
  if (is_new) known->second = *names_.insert(namer_(address).value_or("[unknown]")).first;
  return known->second;
}

const KernelStack& KernelStacks::Find(std::span<const uint64_t> addresses, bool is_whole) {
  uint64_t hash = addresses.size();
  for (const uint64_t address : addresses) hash = pmud_mix(hash, address);
  const auto known = by_hash_.find(hash);
  if (known != by_hash_.end()) return *known->second;
  if (by_hash_.size() == kMaxKernelStacks) return unknown_;

  std::vector<std::string_view> functions;
  for (const uint64_t address : addresses) functions.push_back(NameOf(address));
  KernelStack stack = InterpretKernelStack(std::move(functions), is_whole);
  const KernelStack& kept = by_names_.try_emplace(stack.functions, stack).first->second;
  by_hash_[hash] = &kept;
  return kept;
}

}  // namespace pmud
