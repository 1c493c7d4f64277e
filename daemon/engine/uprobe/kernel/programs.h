// One session's copy of the BPF programs and maps, loaded and hooked to the scheduler, but not yet
// on any probe.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "abi/bpf/records.h"
#include "common/os/fd.h"
#include "common/os/memory_map.h"
#include "common/result.h"
#include "daemon/engine/engine.h"
#include "daemon/bpf/bpf_object.h"
#include "daemon/threads/perf_event.h"

namespace pmud {

class Programs {
 public:
  static Result<std::unique_ptr<Programs>> Load(const Instrumentation& options);

  // Shared with running programs: read and write its fields atomically.
  pmud_state& state() const;

  int probe_program() const { return bpf_.probe_program.get(); }
  int touch_program() const { return bpf_.touch_program.get(); }
  int ring_map() const { return bpf_.ring.get(); }
  int alarm_map() const;

  Result<> SetRole(pid_t pid, pmud_role role);
  pmud_role RoleOf(pid_t pid) const;
  std::vector<pid_t> ProcessesWith(pmud_role role) const;

  // On the CPUs that lack them: at first all, and later those that HasNewCpus has found. Returns
  // notices of what is not counted.
  Result<std::vector<std::string>> OpenCounters(const std::vector<CounterEvent>& counters,
                                                bool must_succeed);
  bool HasNewCpus();

  // Counters count from here for the threads that are running now.
  Result<> StartCounting() const;

  // Other sessions may be waiting for the hardware counters.
  void FreeCounters();
  void Unhook();

  struct FileIdentity {
    uint64_t stamp;
    uint64_t inode;  // the same for all mounts of one layer of an overlay
  };
  Result<FileIdentity> Identify(int file) const;
  // Faster, for a descriptor that stays open, and not for two threads at once.
  Result<FileIdentity> IdentifyProbed(int file);
  // A probed file has the stamp that it had at first, whatever its times, until it is dropped.
  Result<> KeepVersion(int file);
  void DropVersion(int file);
  void Teach(const pmud_rule& rule);

  Result<> DescribeSites(uint32_t first, std::span<const ProbeSite> sites);
  Result<> AddJumpTargets(std::span<const JumpTarget> targets);
  void ForgetJumpTarget(uint64_t key);

  // Goes through the tables of calls, and deletes each entry for which `keep` says no.
  void SiftCalls(const std::function<bool(const pmud_call_key&, const pmud_call&)>& keep);
  // Returns false if the ring should be read first.
  Result<bool> EndCall(const pmud_verdict& verdict);

  std::vector<pmud_hit_counts> ReadTallies() const;
  std::vector<Group> ReadGroups() const;
  std::vector<uint32_t> ReadRunaways() const;

 private:
  explicit Programs(LoadedBpf bpf) : bpf_(std::move(bpf)) {}
  Result<> OpenCounter(const CounterEvent& counter, size_t index, int cpu);

  LoadedBpf bpf_;
  MemoryMap<pmud_rule> rules_;
  CpuWatch cpus_;
  std::vector<int> new_cpus_;
  std::map<uint32_t, Fd> events_;  // by their slot in the BPF map
  std::map<int, FileIdentity> probed_files_;
};

}  // namespace pmud
