#include "daemon/engine/uprobe/kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <numeric>
#include <thread>

#include "common/limits.h"
#include "common/text.h"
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

template <typename Value>
Result<> Fill(const bpf_map* array, uint32_t first, const std::vector<Value>& values) {
  std::vector<uint32_t> keys(values.size());
  std::iota(keys.begin(), keys.end(), first);
  uint32_t count = values.size();
  if (count > 0 &&
      bpf_map_update_batch(bpf_map__fd(array), keys.data(), values.data(), &count, nullptr) != 0) {
    return FailErrno("cannot fill the BPF map {}", bpf_map__name(array));
  }
  return Ok{};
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

Result<std::unique_ptr<Programs>> Programs::Load(const Instrumentation& options) {
  PMUD_ASSIGN(LoadedBpf loaded, LoadBpf(options));
  probe_bpf* object = loaded.object.get();
  std::unique_ptr<Programs> programs(new Programs(std::move(loaded)));
  PMUD_TRY(Run(object->progs.note_namespace));
  if (!options.counters.empty()) programs->new_cpus_ = programs->cpus_.TakeNewCpus();
  PMUD_TRY(Fill(object->maps.steps, 0, options.ops));
  PMUD_TRY(Fill(object->maps.patterns, 0, options.patterns));
  if (options.settings.max_stack > 0) {
    PMUD_ASSIGN(programs->rules_, MapDescriptor<pmud_rule>(bpf_map__fd(object->maps.rules),
                                                           PMUD_RULE_SLOTS * sizeof(pmud_rule),
                                                           PROT_READ | PROT_WRITE));
  }
  if (probe_bpf__attach(object) != 0) return FailErrno("cannot hook the scheduler's tracepoints");
  // Without it, more calls that were unwound are taken for calls that were under way at the exit.
  if (bpf_program__fd(object->progs.before_exit) >= 0)
    object->links.before_exit = bpf_program__attach(object->progs.before_exit);
  return programs;
}

Result<> Programs::OpenCounter(const CounterEvent& counter, size_t index, int cpu) {
  PMUD_ASSIGN(Fd event, OpenOnCpu(counter, cpu));
  const uint32_t slot = cpu * kMaxCounters + index;
  const int fd = event.get();
  if (bpf_map_update_elem(bpf_map__fd(bpf_.object->maps.events), &slot, &fd, BPF_ANY) != 0)
    return FailErrno("cannot count {}", counter.name);
  events_[slot] = std::move(event);
  return Ok{};
}

Result<std::vector<std::string>> Programs::OpenCounters(const std::vector<CounterEvent>& counters,
                                                        bool must_succeed) {
  std::vector<std::string> notices;
  const std::vector<int> cpus = std::exchange(new_cpus_, {});
  for (size_t i = 0; i < counters.size(); ++i) {
    if (counters[i].source != PMUD_COUNTER_PERF_EVENT) continue;
    std::vector<std::string> failed;
    Error cause;
    for (const int cpu : cpus) {
      Result<> opened = OpenCounter(counters[i], i, cpu);
      if (opened.ok()) continue;
      cause = opened.error();
      failed.push_back(std::to_string(cpu));
      // On a hybrid processor only some cores may have the event.
      const bool cpu_lacks_it = cause.code == ENOENT || cause.code == ENODEV;
      if (must_succeed && !cpu_lacks_it)
        return std::move(opened).Context(fmt::format("on CPU {}", cpu)).error();
    }
    if (failed.empty()) continue;
    if (must_succeed && failed.size() == cpus.size()) return cause;
    notices.push_back(fmt::format("{} is unknown wherever a thread has run on CPU {}: {}",
                                  counters[i].name, Several(failed), cause.message));
  }
  return notices;
}

bool Programs::HasNewCpus() {
  if (!events_.empty() && new_cpus_.empty() && cpus_.IsDue()) new_cpus_ = cpus_.TakeNewCpus();
  return !new_cpus_.empty();
}

int Programs::alarm_map() const { return bpf_map__fd(bpf_.object->maps.alarms); }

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

pmud_role Programs::RoleOf(pid_t pid) const {
  uint32_t role = PMUD_ROLE_NONE;
  bpf_map_lookup_elem(bpf_map__fd(bpf_.object->maps.roles), &pid, &role);
  return static_cast<pmud_role>(role);
}

std::vector<pid_t> Programs::ProcessesWith(pmud_role role) const {
  std::vector<pid_t> pids;
  ForEachKey<pid_t>(bpf_.object->maps.roles, [&](pid_t pid) {
    if (RoleOf(pid) == role) pids.push_back(pid);
  });
  return pids;
}

Result<> Programs::StartCounting() const {
  if (bpf_.object->rodata->config.counter_count == 0) return Ok{};
  for (const int cpu : OnlineCpus()) PMUD_TRY(Run(bpf_.object->progs.start_slice, 0, cpu));
  return Ok{};
}

void Programs::Unhook() { probe_bpf__detach(bpf_.object.get()); }

void Programs::FreeCounters() {
  for (const auto& [slot, event] : std::exchange(events_, {}))
    bpf_map_delete_elem(bpf_map__fd(bpf_.object->maps.events), &slot);
}

Result<Programs::FileIdentity> Programs::Identify(int file) const {
  constexpr int kMaxTries = 10'000;
  constexpr int kQuickTries = 100;
  // One at a time in the whole daemon, or each try would make the others fail.
  static std::mutex identifying;
  const std::lock_guard lock(identifying);
  // The program cannot wait for another thread that is mapping or unmapping, and fails. Mapping the
  // page again does wait, however long that thread takes.
  for (int i = 0; i < kMaxTries; ++i) {
    PMUD_ASSIGN(const MemoryMap<char> page, MapDescriptor<char>(file, 1, PROT_READ, MAP_PRIVATE));
    PMUD_ASSIGN(const uint32_t code,
                Run(bpf_.object->progs.stamp_file, reinterpret_cast<uintptr_t>(page.get())));
    if (code == 0) return FileIdentity{state().file_version, state().file_inode};
    // This lets the threads that queue for the mappings finish.
    if (i >= kQuickTries) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return Fail("pmud is too busy to identify a file to the kernel. Try again.");
}

Result<Programs::FileIdentity> Programs::IdentifyProbed(int file) {
  if (const auto known = probed_files_.find(file); known != probed_files_.end())
    return known->second;
  PMUD_ASSIGN(const FileIdentity identity, Identify(file));
  return probed_files_[file] = identity;
}

// With no room in the table, a new time makes the file's stacks and jumps be learnt again.
Result<> Programs::KeepVersion(int file) {
  PMUD_ASSIGN(const FileIdentity identity, IdentifyProbed(file));
  bpf_map_update_elem(bpf_map__fd(bpf_.object->maps.kept_versions), &identity.inode,
                      &identity.stamp, BPF_ANY);
  return Ok{};
}

void Programs::DropVersion(int file) {
  if (const auto known = probed_files_.find(file); known != probed_files_.end())
    bpf_map_delete_elem(bpf_map__fd(bpf_.object->maps.kept_versions), &known->second.inode);
}

Result<> Programs::DescribeSites(uint32_t first, std::span<const ProbeSite> sites) {
  const pmud_config& config = bpf_.object->rodata->config;
  if (config.returns == 0 && config.has_programs == 0) return Ok{};
  std::vector<pmud_site> roles;
  for (const ProbeSite& site : sites) {
    PMUD_ASSIGN(const FileIdentity identity, IdentifyProbed(site.file));
    roles.emplace_back(site.action).target_key =
        site.target ? pmud_target_key(identity.stamp, *site.target) : 0;
  }
  return Fill(bpf_.object->maps.sites, first, roles);
}

Result<> Programs::AddJumpTargets(std::span<const JumpTarget> targets) {
  for (const JumpTarget& target : targets) {
    PMUD_ASSIGN(const FileIdentity identity, IdentifyProbed(target.file));
    const uint64_t key = pmud_target_key(identity.stamp, target.offset);
    const uint8_t followed = PMUD_TARGET_FOLLOWED;
    if (bpf_map_update_elem(bpf_map__fd(bpf_.object->maps.jump_targets), &key, &followed,
                            BPF_ANY) != 0) {
      return FailErrno("cannot note the target of a tail call");
    }
  }
  return Ok{};
}

void Programs::ForgetJumpTarget(uint64_t key) {
  bpf_map_delete_elem(bpf_map__fd(bpf_.object->maps.jump_targets), &key);
}

void Programs::SiftCalls(const std::function<bool(const pmud_call_key&, const pmud_call&)>& keep) {
  constexpr uint32_t kBatch = 1024;
  const auto& maps = bpf_.object->maps;
  const size_t bytes = CallBytes(bpf_.object->rodata->config);
  std::vector<pmud_call_key> keys(kBatch);
  std::vector<char> values(kBatch * bytes);
  for (const bpf_map* map : {maps.near_calls, maps.far_calls}) {
    uint64_t place = 0;
    const bool is_used = map == maps.near_calls || std::atomic_ref(state().has_far_calls) != 0;
    for (int code = 0, batches = 0; is_used && code == 0; ++batches) {
      uint32_t count = kBatch;
      code = bpf_map_lookup_batch(bpf_map__fd(map), batches == 0 ? nullptr : &place, &place,
                                  keys.data(), values.data(), &count, nullptr);
      for (uint32_t i = 0; (code == 0 || code == -ENOENT) && i < count; ++i) {
        pmud_call call{};
        std::memcpy(&call, &values[i * bytes], bytes);
        if (!keep(keys[i], call) && bpf_map_delete_elem(bpf_map__fd(map), &keys[i]) == 0 &&
            map == maps.near_calls) {
          --std::atomic_ref(state().near_calls);
        }
      }
    }
  }
}

Result<bool> Programs::EndCall(const pmud_verdict& verdict) {
  bpf_test_run_opts options{
      .sz = sizeof options, .ctx_in = &verdict, .ctx_size_in = sizeof verdict};
  if (bpf_prog_test_run_opts(bpf_.end_call_program.get(), &options) != 0)
    return FailErrno("cannot end a call");
  return options.retval == 0;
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

std::vector<pmud_hit_counts> Programs::ReadTallies() const {
  std::vector<pmud_hit_counts> sums(bpf_map__max_entries(bpf_.object->maps.tallies));
  std::vector<pmud_hit_counts> by_cpu(PossibleCpus());
  for (uint32_t probe = 0; probe < sums.size(); ++probe) {
    if (bpf_map_lookup_elem(bpf_map__fd(bpf_.object->maps.tallies), &probe, by_cpu.data()) != 0)
      continue;
    for (const pmud_hit_counts& part : by_cpu) {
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
      sum.duration_ns += part.duration_ns;
      sum.more_traps += part.more_traps;
      sum.steps += part.steps;
      sum.sum += part.sum;
      sum.max_ns = std::max(sum.max_ns, part.max_ns);
      sum.inverted_min_ns = std::max(sum.inverted_min_ns, part.inverted_min_ns);
      for (size_t i = 0; i < kMaxCounters; ++i) sum.counters[i] += part.counters[i];
    }
    if (sum.count > 0) groups.push_back({key, sum});
  });
  return groups;
}

std::vector<uint32_t> Programs::ReadRunaways() const {
  std::vector<uint32_t> probes;
  for (uint32_t probe = 0; probe < bpf_map__max_entries(bpf_.object->maps.guards); ++probe) {
    pmud_throttle guard{};
    bpf_map_lookup_elem(bpf_map__fd(bpf_.object->maps.guards), &probe, &guard);
    if (guard.ran_away != 0) probes.push_back(probe);
  }
  return probes;
}

}  // namespace pmud
