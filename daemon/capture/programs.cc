#include "daemon/capture/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "common/limits.h"
#include "daemon/capture/kernel_types.h"
#include "daemon/capture/perf_event.h"
#include "daemon/capture/uprobe_links.h"
#include "probe.skel.h"

namespace pmud {
namespace {

static_assert(kMaxCounters == PMUD_MAX_COUNTERS);
static_assert(kMaxProbes <= PMUD_COOKIE_PROBE(~0ULL));

// Enough for a frame's worth of samples. Waking sooner would only make smaller frames.
constexpr uint64_t kMaxWakeBytes = uint64_t{512} << 10;

int LogLibbpf(libbpf_print_level level, const char* format, va_list arguments) {
  return level == LIBBPF_WARN ? std::vfprintf(stderr, format, arguments) : 0;
}

Error LoadFailure(int code) {
  if (code == EPERM) {
    return Fail(
        "pmud may not load BPF programs. Run it as root, with CAP_SYS_ADMIN, outside lockdown.");
  }
  if (access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
    return Fail("this kernel has no BTF. Boot one with CONFIG_DEBUG_INFO_BTF, and mount /sys.");
  }
  if (code == ENOMEM)
    return Fail("the kernel has no memory for this session. Try a smaller --buffer.");
  return Fail(
      "the kernel refused pmud's BPF programs: {}. They need Linux 6.1; pmud's log has details.",
      ErrnoText(code));
}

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

probe_bpf* OpenObject() {
  static const Result<Fd> types = []() -> Result<Fd> {
    libbpf_set_print(LogLibbpf);
    const std::unique_ptr<probe_bpf, decltype(&probe_bpf__destroy)> object(probe_bpf__open(),
                                                                           probe_bpf__destroy);
    if (!object) return FailErrno("cannot open pmud's BPF programs");
    return ExtractKernelTypes(*bpf_object__btf(object->obj));
  }();
  // Without the extract libbpf looks for itself, and says what is wrong.
  const std::string path = types.ok() ? PathToDescriptor(types->get()) : "";
  const bpf_object_open_opts options{.sz = sizeof options,
                                     .btf_custom_path = types.ok() ? path.c_str() : nullptr};
  return probe_bpf__open_opts(&options);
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

Programs::Programs() : object_(OpenObject(), probe_bpf__destroy) {}

Result<std::unique_ptr<Programs>> Programs::Load(const CaptureOptions& options) {
  std::unique_ptr<Programs> programs(new Programs);
  probe_bpf* object = programs->object_.get();
  if (object == nullptr) return FailErrno("cannot open pmud's BPF programs");
  PMUD_TRY(programs->Configure(options));
  if (const int code = probe_bpf__load(object); code != 0) return LoadFailure(-code);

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

Result<> Programs::Configure(const CaptureOptions& options) {
  pmud_config& config = object_->rodata->config;
  config = {.wake_bytes = std::min(options.ring_bytes / 4, kMaxWakeBytes),
            .ring_bytes = options.ring_bytes,
            .max_rate = options.max_rate,
            .sample_every = options.sample_every,
            .max_stack = options.max_stack,
            .counter_count = static_cast<uint32_t>(options.counters.size()),
            .output = static_cast<uint8_t>(options.output),
            .by_pid = static_cast<uint8_t>(options.by_pid),
            .by_comm = static_cast<uint8_t>(options.by_comm),
            .every_process = static_cast<uint8_t>(options.targets.empty()),
            .follow = static_cast<uint8_t>(options.follow)};
  for (size_t i = 0; i < options.counters.size(); ++i) {
    config.counter_sources[i] = options.counters[i].source;
  }
  state().roles_epoch = 1;

  const auto& programs = object_->progs;
  for (const auto& [program, is_needed] : {std::pair(programs.on_switch, config.counter_count > 0),
                                           {programs.start_slice, config.counter_count > 0},
                                           {programs.stamp_file, config.max_stack > 0},
                                           {programs.on_fork, !options.targets.empty()},
                                           {programs.on_exec, !options.targets.empty()}}) {
    bpf_program__set_autoload(program, is_needed);
  }
  for (bpf_program* program :
       {programs.on_hit, programs.start_slice, programs.stamp_file, programs.note_namespace}) {
    bpf_program__set_autoattach(program, false);
  }
  if (options.use_uprobe_multi) {
    bpf_program__set_expected_attach_type(programs.on_hit,
                                          static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  }

  const auto& maps = object_->maps;
  for (const auto& [map, entries] :
       {std::pair<bpf_map*, size_t>(maps.ring, options.ring_bytes),
        {maps.tallies, options.sites.size()},
        {maps.guards, options.sites.size()},
        {maps.events, PossibleCpus() * kMaxCounters},
        {maps.rules, config.max_stack > 0 ? PMUD_RULE_SLOTS : 1},
        {maps.groups, options.output == PMUD_OUTPUT_GROUPS ? PMUD_MAX_GROUPS : 1}}) {
    if (bpf_map__set_max_entries(map, entries) != 0) return FailErrno("cannot size a BPF map");
  }
  return Ok{};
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
      const int fd = events_.emplace_back(*std::move(event)).get();
      if (bpf_map_update_elem(bpf_map__fd(object_->maps.events), &slot, &fd, BPF_ANY) != 0) {
        return FailErrno("cannot count {}", counters[i].name);
      }
    }
    if (events_.size() == opened_before) return outcome;
  }
  return Ok{};
}

pmud_state& Programs::state() const { return object_->bss->state; }
int Programs::probe_program() const { return bpf_program__fd(object_->progs.on_hit); }
int Programs::ring_map() const { return bpf_map__fd(object_->maps.ring); }

Result<> Programs::SetRole(pid_t pid, pmud_role role) {
  const uint32_t value = role;
  if (bpf_map_update_elem(bpf_map__fd(object_->maps.roles), &pid, &value, BPF_ANY) != 0) {
    return FailErrno("cannot note process {}; a session holds {}", pid, PMUD_MAX_PROCESSES);
  }
  ++std::atomic_ref(state().roles_epoch);
  return Ok{};
}

size_t Programs::CountTargets() const {
  size_t count = 0;
  ForEachKey<pid_t>(object_->maps.roles, [&](pid_t pid) {
    uint32_t role = PMUD_ROLE_NONE;
    bpf_map_lookup_elem(bpf_map__fd(object_->maps.roles), &pid, &role);
    if (role == PMUD_ROLE_TARGET) ++count;
  });
  return count;
}

Result<> Programs::StartCounting() const {
  if (object_->rodata->config.counter_count == 0) return Ok{};
  for (const int cpu : OnlineCpus()) PMUD_TRY(Run(object_->progs.start_slice, 0, cpu));
  return Ok{};
}

Result<uint64_t> Programs::StampOf(int file) const {
  constexpr int kMaxTries = 1000;  // the program fails while a worker thread maps or unmaps
  PMUD_ASSIGN(const MemoryMap<char> page, MapDescriptor<char>(file, 1, PROT_READ, MAP_PRIVATE));
  for (int i = 0; i < kMaxTries; ++i) {
    PMUD_ASSIGN(const uint32_t code,
                Run(object_->progs.stamp_file, reinterpret_cast<uintptr_t>(page.get())));
    if (code == 0) return uint64_t{state().file_stamp};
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
  std::vector<pmud_tally> sums(bpf_map__max_entries(object_->maps.tallies));
  std::vector<pmud_tally> by_cpu(PossibleCpus());
  for (uint32_t probe = 0; probe < sums.size(); ++probe) {
    if (bpf_map_lookup_elem(bpf_map__fd(object_->maps.tallies), &probe, by_cpu.data()) != 0)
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
  ForEachKey<pmud_group_key>(object_->maps.groups, [&](const pmud_group_key& key) {
    if (bpf_map_lookup_elem(bpf_map__fd(object_->maps.groups), &key, by_cpu.data()) != 0) return;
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
  for (uint32_t probe = 0; probe < bpf_map__max_entries(object_->maps.guards); ++probe) {
    pmud_guard guard{};
    bpf_map_lookup_elem(bpf_map__fd(object_->maps.guards), &probe, &guard);
    if (guard.ran_away != 0) probes.push_back(probe);
  }
  return probes;
}

}  // namespace pmud
