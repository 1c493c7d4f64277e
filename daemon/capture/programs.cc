#include "daemon/capture/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sched.h>

#include <atomic>

#include "common/limits.h"
#include "daemon/capture/perf_event.h"
#include "probe.skel.h"

namespace pmud {
namespace {

// Runs a program that is attached to nothing, in this thread or on another CPU.
Result<uint32_t> Run(const bpf_program* program, uint64_t argument = 0, int cpu = -1) {
  bpf_test_run_opts options{
      .sz = sizeof options, .ctx_in = &argument, .ctx_size_in = sizeof argument};
  if (cpu >= 0) {
    options.flags = BPF_F_TEST_RUN_ON_CPU;
    options.cpu = cpu;
  }
  if (bpf_prog_test_run_opts(bpf_program__fd(program), &options) != 0) {
    return FailErrno("cannot run {}", bpf_program__name(program));
  }
  return options.retval;
}

template <typename Key, typename Visit>
void ForEachKey(const bpf_map* map, Visit visit) {
  Key key{};
  for (const Key* previous = nullptr; bpf_map_get_next_key(bpf_map__fd(map), previous, &key) == 0;
       previous = &key) {
    visit(key);
  }
}

}  // namespace

Result<std::unique_ptr<Programs>> Programs::Load(const CaptureOptions& options) {
  PMUD_ASSIGN(LoadedBpf loaded, LoadBpf(options));
  probe_bpf* object = loaded.object.get();
  std::unique_ptr<Programs> programs(new Programs(std::move(loaded)));
  PMUD_TRY(Run(object->progs.note_namespace));
  PMUD_TRY(programs->OpenCounters(options.counters));
  if (options.max_stack > 0) {
    PMUD_ASSIGN(programs->rules_, MapDescriptor<pmud_rule>(bpf_map__fd(object->maps.rules),
                                                           PMUD_RULE_SLOTS * sizeof(pmud_rule),
                                                           PROT_READ | PROT_WRITE));
  }
  if (probe_bpf__attach(object) != 0) return FailErrno("cannot hook the scheduler's tracepoints");
  return programs;
}

Result<> Programs::OpenCounters(const std::vector<CounterEvent>& counters) {
  for (size_t i = 0; i < counters.size(); ++i) {
    if (counters[i].source != PMUD_COUNTER_PERF_EVENT) continue;
    // On a hybrid processor only some cores may have the event. On the others it is unknown.
    Result<> outcome = Ok{};
    const size_t opened_before = events_.size();
    for (const int cpu : OnlineCpus()) {
      Result<Fd> event = OpenOnCpu(counters[i], cpu);
      if (!event.ok()) {
        outcome = event.error();
        continue;
      }
      const uint32_t slot = cpu * kMaxCounters + i;
      const int fd = (events_[slot] = *std::move(event)).get();
      if (bpf_map_update_elem(bpf_map__fd(bpf_.object->maps.events), &slot, &fd, BPF_ANY) != 0) {
        return FailErrno("cannot count {}", counters[i].name);
      }
    }
    if (events_.size() == opened_before) return outcome;
  }
  return Ok{};
}

pmud_state& Programs::state() const { return bpf_.object->bss->state; }

Result<> Programs::SetRole(pid_t pid, pmud_role role) {
  const int roles = bpf_map__fd(bpf_.object->maps.roles);
  const uint32_t value = role;
  if (role == PMUD_ROLE_NONE) {
    bpf_map_delete_elem(roles, &pid);
  } else if (bpf_map_update_elem(roles, &pid, &value, BPF_ANY) != 0) {
    return FailErrno("cannot note process {}; a session holds {}", pid, PMUD_MAX_PROCESSES);
  }
  ++std::atomic_ref(state().roles_epoch);
  return Ok{};
}

std::vector<pid_t> Programs::ProcessesWith(pmud_role role) const {
  std::vector<pid_t> pids;
  ForEachKey<pid_t>(bpf_.object->maps.roles, [&](pid_t pid) {
    uint32_t own_role = PMUD_ROLE_NONE;
    bpf_map_lookup_elem(bpf_map__fd(bpf_.object->maps.roles), &pid, &own_role);
    if (own_role == role) pids.push_back(pid);
  });
  return pids;
}

Result<> Programs::StartCounting() const {
  if (bpf_.object->rodata->config.counter_count == 0) return Ok{};
  for (const int cpu : OnlineCpus()) PMUD_TRY(Run(bpf_.object->progs.start_slice, 0, cpu));
  return Ok{};
}

void Programs::Unhook() {
  probe_bpf__detach(bpf_.object.get());
  for (const auto& [slot, event] : std::exchange(events_, {}))
    bpf_map_delete_elem(bpf_map__fd(bpf_.object->maps.events), &slot);
}

Result<Programs::FileIdentity> Programs::Identify(int file) const {
  constexpr int kMaxTries = 1000;  // the program fails while a worker thread maps or unmaps
  PMUD_ASSIGN(const MemoryMap<char> page, MapDescriptor<char>(file, 1, PROT_READ, MAP_PRIVATE));
  for (int i = 0; i < kMaxTries; ++i) {
    PMUD_ASSIGN(const uint32_t code,
                Run(bpf_.object->progs.stamp_file, reinterpret_cast<uintptr_t>(page.get())));
    if (code == 0) return FileIdentity{state().file_stamp, state().file_inode};
    sched_yield();
  }
  return Fail("cannot identify a file to the kernel");
}

// Where all of a key's slots are taken, stacks through that code are copied, as at first.
void Programs::Teach(const pmud_rule& rule) {
  for (uint32_t attempt = 0; attempt < PMUD_RULE_TRIES; ++attempt) {
    pmud_rule& slot = rules_.get()[pmud_rule_slot(rule.key, attempt)];
    if (slot.key == rule.key) return;
    if (slot.key != 0) continue;
    pmud_rule without_key = rule;
    without_key.key = 0;
    slot = without_key;
    std::atomic_ref(slot.key).store(rule.key, std::memory_order_release);
    return;
  }
}

std::vector<pmud_tally> Programs::ReadTallies() const {
  std::vector<pmud_tally> sums(bpf_map__max_entries(bpf_.object->maps.tallies));
  std::vector<pmud_tally> by_cpu(PossibleCpus());
  for (uint32_t probe = 0; probe < sums.size(); ++probe) {
    if (bpf_map_lookup_elem(bpf_map__fd(bpf_.object->maps.tallies), &probe, by_cpu.data()) != 0)
      continue;
    for (const pmud_tally& part : by_cpu) {
      sums[probe].hits += part.hits;
      sums[probe].lost += part.lost;
      sums[probe].skipped += part.skipped;
    }
  }
  return sums;
}

std::vector<Group> Programs::ReadGroups() const {
  std::vector<Group> groups;
  std::vector<pmud_group> by_cpu(PossibleCpus());
  ForEachKey<pmud_group_key>(bpf_.object->maps.groups, [&](const pmud_group_key& key) {
    if (bpf_map_lookup_elem(bpf_map__fd(bpf_.object->maps.groups), &key, by_cpu.data()) != 0)
      return;
    pmud_group sum{};
    for (const pmud_group& part : by_cpu) {
      sum.count += part.count;
      for (size_t i = 0; i < kMaxCounters; ++i) sum.counters[i] += part.counters[i];
    }
    if (sum.count > 0) groups.push_back({key, sum});
  });
  return groups;
}

std::vector<uint32_t> Programs::ReadRunaways() const {
  std::vector<uint32_t> probes;
  for (uint32_t probe = 0; probe < bpf_map__max_entries(bpf_.object->maps.guards); ++probe) {
    pmud_guard guard{};
    bpf_map_lookup_elem(bpf_map__fd(bpf_.object->maps.guards), &probe, &guard);
    if (guard.ran_away != 0) probes.push_back(probe);
  }
  return probes;
}

}  // namespace pmud
