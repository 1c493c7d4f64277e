// A thread looks its number up by its thread pointer, in a struct pmud_thread_numbers.
//
// A program sets that pointer unseen as it starts, but has only one thread then, which needs no
// lookup. The pointer is read again before there is a second. A child of vfork has its parent's, so
// the parent is out of the table until it goes on. Other threads that share one get no number.
#include <linux/rseq.h>

#include <algorithm>
#include <atomic>

#include "daemon/engine/patch/control/thread_numbers.h"
#include "daemon/engine/patch/ptrace/register_sets_arm64.h"

namespace pmud {
namespace {

// glibc registers for rseq in a thread's first system call, and in a program once it is loaded.
constexpr int kMaxStopsOfNewThread = 4;
constexpr int kMaxStopsOfNewProgram = 2000;

std::optional<uint64_t> ReadKey(pid_t tid) {
  const std::optional<uint64_t> pointer = ReadRegisterSetAs<uint64_t>(tid, NT_ARM_TLS);
  return pointer ? std::optional<uint64_t>(pmud_thread_key(*pointer)) : std::nullopt;
}

uint64_t ReadCpuAddress(pid_t tid) {
  __ptrace_rseq_configuration registration{};
  ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof registration, &registration);
  if (registration.rseq_abi_pointer == 0) return 0;
  return registration.rseq_abi_pointer + offsetof(rseq, cpu_id);
}

class NumbersByThreadPointer final : public ThreadNumbers {
 public:
  NumbersByThreadPointer(AddressSpace& space, pmud_thread_numbers& shared, bool needs_cpu)
      : space_(space), shared_(shared), needs_cpu_(needs_cpu) {}
  ~NumbersByThreadPointer() override { space_.watched_tids.clear(); }

  void Give(pid_t tid, uint64_t number) override {
    const bool is_new_program = space_.is_new && threads_.empty();
    threads_[tid] = {.number = number,
                     .stops_left = is_new_program ? kMaxStopsOfNewProgram : kMaxStopsOfNewThread};
    Enter(tid);
    if (!UpdateCpuAddress(tid)) space_.watched_tids.insert(tid);
  }

  void OnParked(pid_t tid) override {
    if (!threads_.contains(tid)) return;
    Enter(tid);
    UpdateCpuAddress(tid);
  }

  void OnSyscall(pid_t tid) override {
    if (!space_.watched_tids.contains(tid)) return;
    Enter(tid);
    if (UpdateCpuAddress(tid) || --threads_.at(tid).stops_left == 0) space_.watched_tids.erase(tid);
  }

  void OnSharingChild(pid_t parent, const Tracee& child) override {
    if (child.is_vfork_child) return Leave(parent);
    Enter(parent);
  }

  // The child's exec may be reported only after this.
  void OnVforkDone(pid_t parent, pid_t child) override {
    OnDeparture(child);
    Enter(parent);
  }

  void OnDeparture(pid_t tid) override {
    Leave(tid);
    threads_.erase(tid);
    space_.watched_tids.erase(tid);
  }

 private:
  struct Thread {
    uint64_t number = 0;
    // It is unset while the thread is out of the table.
    std::optional<uint64_t> key;
    int stops_left = 0;
  };

  // Puts the thread into the table, or moves it if its thread pointer has changed.
  void Enter(pid_t tid) {
    const auto found = threads_.find(tid);
    const std::optional<uint64_t> key = ReadKey(tid);
    if (found == threads_.end() || !key || found->second.key == key) return;
    Leave(tid);
    found->second.key = key;
    tids_by_key_.emplace(*key, tid);
    Publish(*key);
  }

  void Leave(pid_t tid) {
    const auto found = threads_.find(tid);
    if (found == threads_.end() || !found->second.key) return;
    const uint64_t key = *std::exchange(found->second.key, std::nullopt);
    tids_by_key_.erase({key, tid});
    Publish(key);
  }

  // Returns 0 unless just one thread has the key.
  uint64_t NumberFor(uint64_t key) const {
    const auto first = tids_by_key_.lower_bound({key, 0});
    const auto end = tids_by_key_.upper_bound({key, INT32_MAX});
    return first != end && std::next(first) == end ? threads_.at(first->second).number : 0;
  }

  // The entry comes first, because a thread that has been the only one may be running.
  void Publish(uint64_t key) {
    if (const auto old = place_by_key_.extract(key)) {
      std::atomic_ref(shared_.entries[old.mapped()]) = 0;
      is_place_used_[old.mapped()] = false;
    }
    if (const uint64_t number = NumberFor(key)) AddEntry(key, number);
    const bool is_alone = tids_by_key_.size() == 1;
    std::atomic_ref(shared_.only_number) = is_alone ? NumberFor(tids_by_key_.begin()->first) : 0;
  }

  void AddEntry(uint64_t key, uint64_t number) {
    for (uint32_t step = 0; step < PMUD_NUMBER_SEARCH_STEPS; ++step) {
      const size_t place = pmud_place_of_key(key, step);
      if (is_place_used_[place]) continue;
      is_place_used_[place] = true;
      place_by_key_[key] = place;
      std::atomic_ref(shared_.entries[place]) = key + number;
      return;
    }
  }

  // Returns false if the thread needs one, and has none yet.
  bool UpdateCpuAddress(pid_t tid) {
    const uint64_t number = threads_.at(tid).number;
    if (!needs_cpu_ || number == 0 || number > PMUD_AGENT_MAX_THREADS) return true;
    const uint64_t address = ReadCpuAddress(tid);
    std::atomic_ref(shared_.cpu_addresses[number]) = address;
    return address != 0;
  }

  AddressSpace& space_;
  // The target can write this, so it is never read.
  pmud_thread_numbers& shared_;
  const bool needs_cpu_;
  std::map<pid_t, Thread> threads_;
  std::set<std::pair<uint64_t, pid_t>> tids_by_key_;
  std::map<uint64_t, size_t> place_by_key_;
  std::vector<bool> is_place_used_ = std::vector<bool>(PMUD_NUMBER_PLACES);
};

}  // namespace

std::unique_ptr<ThreadNumbers> MakeThreadNumbers(AddressSpace& space, pmud_control& control,
                                                 const pmud_agent_settings& settings) {
  return std::make_unique<NumbersByThreadPointer>(space, control.thread_numbers,
                                                  settings.needs_cpu != 0);
}

Result<> CheckThreadsCanHaveNumbers(const AddressSpace& space) {
  std::set<uint64_t> keys;
  for (const pid_t tid : space.tids) {
    const std::optional<uint64_t> key = ReadKey(tid);
    if (key && !keys.insert(*key).second) return Fail("its threads share a thread pointer");
  }
  return Ok{};
}

// The numbers go with the shared memory.
void RemoveThreadNumbers(const AddressSpace& /*space*/) {}

}  // namespace pmud
