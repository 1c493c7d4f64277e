#include "daemon/symbols/symbolizer_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/process.h"

namespace pmud {
namespace {

using PooledProcess = std::shared_ptr<SymbolizerProcess>;

constexpr uint64_t kSpareIdleNs = 5 * kNsPerSecond;

// The pool itself holds one pointer.
bool IsBorrowed(const PooledProcess& process) { return process.use_count() > 1; }

// The best process to lend has the fewest borrowers, and among those it was used last.
bool IsBetterToLend(const PooledProcess& a, const PooledProcess& b) {
  if (a.use_count() != b.use_count()) return a.use_count() < b.use_count();
  return a->last_use_ns() > b->last_use_ns();
}

}  // namespace

Result<> SymbolizerProcess::Start() {
  PMUD_ASSIGN(auto ends, MakeSocketPair());
  PMUD_ASSIGN(auto channel, AsyncChannel::Open(executor_, std::move(ends.first), kMaxReplyBytes));
  PMUD_ASSIGN(pid_, Spawn({.path = "/proc/self/exe",
                           .arguments = {"pmud", "--symbolizer"},
                           .descriptors = {ends.second.get(), -1, STDERR_FILENO},
                           .environment = std::vector<std::string>()}));
  running_.insert(pid_);
  channel_ = std::move(channel);
  return Ok{};
}

void SymbolizerProcess::Stop() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  running_.erase(pid_);
  pid_ = 0;
  channel_.reset();
}

void SymbolizerProcess::StopIfUnusedFor(uint64_t idle_ns) {
  if (askers_ == 0 && NowNs() - last_use_ns_ > idle_ns) Stop();
}

Task<Result<SymbolizerProcess::Turn>> SymbolizerProcess::TakeTurn() {
  ++askers_;
  co_await mutex_.Lock();
  Turn turn(this, std::mem_fn(&SymbolizerProcess::EndTurn));
  // The process writes only when asked, so a readable socket means that it has ended while idle.
  // No file is to blame for that.
  if (channel_ && IsReadable(channel_->channel().fd())) Stop();
  if (!channel_) PMUD_CO_TRY(Start());
  co_return turn;
}

void SymbolizerProcess::EndTurn() {
  mutex_.Unlock();
  last_use_ns_ = NowNs();
  --askers_;
}

Task<Result<sym::Answer>> SymbolizerProcess::Exchange(const sym::Question& question, int descriptor,
                                                      uint64_t timeout_ns) {
  std::vector<int> descriptors;
  if (descriptor >= 0) descriptors.push_back(descriptor);
  sym::Answer answer;
  Result<> outcome = co_await channel_->Send(question, std::move(descriptors));
  if (outcome.ok()) outcome = co_await channel_->Receive(answer, timeout_ns);
  if (outcome.ok()) co_return answer;
  Stop();
  co_return outcome.error();
}

PooledProcess SymbolizerPool::Borrow(const Rights& rights) {
  std::vector<PooledProcess>& processes = by_user_[rights.Key()];
  if (processes.size() < kMaxForUser && std::ranges::all_of(processes, IsBorrowed))
    processes.push_back(std::make_shared<SymbolizerProcess>(executor_));
  return *std::ranges::min_element(processes, IsBetterToLend);
}

void SymbolizerPool::StopIdle(uint64_t idle_ns) {
  for (auto& [user, processes] : by_user_) {
    std::ranges::sort(processes, IsBetterToLend);
    for (const PooledProcess& process : processes) {
      if (IsBorrowed(process)) continue;
      const bool is_spare = process != processes.front();
      process->StopIfUnusedFor(is_spare ? kSpareIdleNs : idle_ns);
    }
    std::erase_if(processes,
                  [](const PooledProcess& own) { return !IsBorrowed(own) && !own->is_running(); });
  }
  std::erase_if(by_user_, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace pmud
