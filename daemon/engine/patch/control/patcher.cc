#include "daemon/engine/patch/control/patcher.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "common/limits.h"
#include "daemon/engine/patch/memory/engine_turn.h"

namespace pmud {
namespace {

// A stopped target waits for this thread, and a ring fills while it is kept from running. So it
// asks for a higher priority, and for short time slices, which from Linux 6.12 let it in sooner.
void AskToRunPromptly() {
  constexpr int kNice = -10;
  setpriority(PRIO_PROCESS, 0, std::min(kNice, getpriority(PRIO_PROCESS, 0)));
  // This is the kernel's struct sched_attr, whose header clashes with glibc's.
  struct {
    uint32_t size = 48;
    uint32_t policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = getpriority(PRIO_PROCESS, 0);
    uint32_t priority = 0;
    uint64_t slice_ns = 100'000;
    std::array<uint64_t, 2> only_for_deadlines{};
  } attributes;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

size_t QueueBytes(const PatcherSetup& setup) {
  // A target makes records faster than the session can send them. This takes a burst of 5 million.
  constexpr size_t kDefaultQueueBytes = size_t{256} << 20;
  // A member's quota has been charged only for the buffer.
  const bool may_use_more = setup.settings.buffer_is_default && !setup.rights.is_confined();
  if (!may_use_more) return setup.settings.buffer_bytes;
  if (!setup.settings.reports_entries) return kDefaultQueueBytes;
  // In a trace of leaks, one lost hit casts doubt on all the blocks before it.
  const size_t memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::clamp<size_t>(memory_bytes / 8, kDefaultQueueBytes, kMaxBufferBytes);
}

}  // namespace

Patcher::Patcher(PatcherSetup setup)
    : setup_(std::move(setup)),
      sets_(setup_.sets),
      collector_(setup_.layout, rules_, QueueBytes(setup_)) {}

Result<std::unique_ptr<Patcher>> Patcher::Attach(PatcherSetup setup) {
  std::unique_ptr<Patcher> patcher(new Patcher(std::move(setup)));
  std::promise<Result<>> attached;
  std::future<Result<>> outcome = attached.get_future();
  const EngineTurn no_new_uprobes(EngineTurn::Engine::kPatch);
  patcher->thread_ = std::thread(&Patcher::Run, patcher.get(), std::move(attached));
  PMUD_TRY(outcome.get());
  return patcher;
}

void Patcher::Run(std::promise<Result<>> attached) {
  tid_ = gettid();
  if (!setup_.rights.is_confined()) AskToRunPromptly();
  const Result<> served = Serve(attached);
  if (!served.ok()) attached.set_value(served);
  const std::scoped_lock lock(mutex_);
  has_ended_ = true;
  requests_.clear();
}

// If it fails, it has not set `attached`.
Result<> Patcher::Serve(std::promise<Result<>>& attached) {
  PMUD_ASSIGN(const std::unique_ptr<StopEvents> events, StopEvents::Create());
  PatchedTargets targets(setup_, *events, agent_switch_, collector_, rules_, news_);
  Result<> outcome = targets.Attach();
  if (outcome.ok()) attached.set_value(Ok{});
  while (outcome.ok() && !must_end_) {
    targets.Step();
    for (Request& request : TakeRequests()) request(targets);
  }
  targets.Finish();
  return outcome;
}

std::vector<Patcher::Request> Patcher::TakeRequests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void Patcher::CallOnThread(std::function<void(PatchedTargets&)> action) {
  std::unique_lock lock(mutex_);
  if (has_ended_) return;
  const std::future<void> done = requests_.emplace_back(std::move(action)).get_future();
  lock.unlock();
  done.wait();
}

void Patcher::AddPatches(const PatchSets& sets) {
  for (const std::shared_ptr<const PatchSet>& set : sets) {
    std::erase(sets_, set->replaces);
    sets_.push_back(set);
  }
  CallOnThread([&](PatchedTargets& targets) { targets.SetPatches(sets_); });
}

bool Patcher::Traces(pid_t pid) const { return TracerOf(LiveThreadOf(pid)) == tid_; }

Totals Patcher::ReadTotals() {
  std::optional<AgentSums> sums;
  CallOnThread([&](PatchedTargets& targets) { sums = targets.ReadSums(); });
  // Once the thread has ended, the collector has everything.
  return sums ? sums->ToTotals() : collector_.sums().ToTotals();
}

void Patcher::Finish() {
  must_end_ = true;
  if (thread_.joinable()) thread_.join();
}

}  // namespace pmud
