#include "daemon/bpf/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <future>

#include "common/limits.h"
#include "daemon/bpf/kernel_types.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "daemon/stacks/mappings/mapping_tracker.h"
#include "daemon/threads/perf_event.h"
#include "probe.skel.h"
#include "touch.skel.h"

namespace pmud {
namespace {

static_assert(kMaxCounters == PMUD_MAX_COUNTERS);
static_assert(kMaxSites + kMaxLateSites <= PMUD_COOKIE_PROBE(~0ULL));
static_assert(kMaxListElements == PMUD_MAX_LIST_ELEMENTS);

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
      "the kernel refused pmud's BPF programs: {}. They need Linux 6.1; run pmud in a terminal for "
      "details.",
      ErrnoText(code));
}

Result<Fd> ExtractTypes() {
  libbpf_set_print(LogLibbpf);
  const BpfObject object(probe_bpf__open(), probe_bpf__destroy);
  if (!object) return FailErrno("cannot open pmud's BPF programs");
  return ExtractKernelTypes(*bpf_object__btf(object->obj));
}

const Result<Fd>& KernelTypes() {
  static const Result<Fd> types = ExtractTypes();
  return types;
}

pmud_config ConfigFor(const Instrumentation& options) {
  const HitSettings& settings = options.settings;
  pmud_config config{};
  config.ring_bytes = settings.buffer_bytes;
  config.has_slowest = static_cast<uint8_t>(settings.slowest_calls > 0);
  config.max_rate = settings.max_rate;
  config.slower_than_ns = settings.slower_than_ns;
  config.cgroup_id = settings.cgroup_id;
  config.sample_every = settings.sample_every;
  config.max_stack = settings.max_stack;
  config.max_value_bytes = settings.max_value_bytes;
  config.output = settings.output;
  config.by_stack = settings.by_stack;
  config.by_pid = settings.by_pid;
  config.by_comm = settings.by_comm;
  config.follow = settings.follow;
  config.kept_registers = settings.kept_registers;
  config.key_values = settings.key_values;
  config.has_sum = settings.has_sum;
  config.holds_value_chunks = settings.holds_value_chunks;
  config.returns = settings.returns;
  config.takes_stacks_late = settings.takes_stacks_late;
  config.has_goroutines = settings.has_goroutines;
  config.wake_bytes = std::min<uint64_t>(config.ring_bytes / 4, kMaxWakeBytes);
  config.address_mask = pmud_address_mask();
  config.page_shift = std::countr_zero(static_cast<uint64_t>(sysconf(_SC_PAGESIZE)));
  config.counter_count = options.counters.size();
  // The first process of a container is the parent of its orphans too.
  config.daemon_pid = getpid() == 1 ? 0 : getpid();
  config.every_process = static_cast<uint8_t>(options.traces_everyone());
  config.is_confined = static_cast<uint8_t>(options.rights.is_confined());
  config.has_programs = static_cast<uint8_t>(!options.ops.empty());
  config.has_lists = static_cast<uint8_t>(std::ranges::any_of(
      options.ops, [](const pmud_op& step) { return step.code == PMUD_CODE_SEND_LIST; }));
  for (size_t i = 0; i < options.counters.size(); ++i) {
    config.counter_sources[i] = options.counters[i].source;
  }
  return config;
}

// None of its programs is to be loaded yet.
template <typename Skeleton>
Result<std::unique_ptr<Skeleton, void (*)(Skeleton*)>> Open(const Instrumentation& options) {
  // Without the extract libbpf looks for itself, and says what is wrong.
  const Result<Fd>& types = KernelTypes();
  const std::string path = types.ok() ? PathToDescriptor(types->get()) : "";
  const bpf_object_open_opts how{.sz = sizeof how,
                                 .btf_custom_path = types.ok() ? path.c_str() : nullptr};
  std::unique_ptr<Skeleton, void (*)(Skeleton*)> object(Skeleton::open(&how), Skeleton::destroy);
  if (!object) return FailErrno("cannot open pmud's BPF programs");
  object->rodata->config = ConfigFor(options);
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object->obj) bpf_program__set_autoload(program, false);
  return object;
}

size_t GroupKeyBytes(const pmud_config& config) {
  if (config.key_values > 0)
    return offsetof(pmud_group_key, values) + config.key_values * sizeof(uint64_t);
  if (config.by_comm != 0) return offsetof(pmud_group_key, values);
  return config.by_stack != 0 || config.by_pid != 0 ? offsetof(pmud_group_key, comm)
                                                    : offsetof(pmud_group_key, stack_hash);
}

// A group has a copy for each CPU. Hits that find no room for theirs are counted from records.
size_t MaxGroups(const Instrumentation& options) {
  constexpr size_t kMaxConfinedBytes = size_t{32} << 20;
  if (!options.rights.is_confined()) return PMUD_MAX_GROUPS;
  return std::min<size_t>(PMUD_MAX_GROUPS,
                          kMaxConfinedBytes / (sizeof(pmud_group) * PossibleCpus()));
}

// What a map takes when it is full, with about the kernel's own overhead.
uint64_t MostBytesOf(const bpf_map* map) {
  constexpr uint64_t kHashEntryBytes = 64;  // its header and its bucket
  const bpf_map_type type = bpf_map__type(map);
  const bool is_hash = type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_PERCPU_HASH;
  const bool is_per_cpu = type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH;
  uint64_t entry_bytes = bpf_map__value_size(map);
  if (is_per_cpu) entry_bytes *= PossibleCpus();
  if (is_hash) entry_bytes += bpf_map__key_size(map) + kHashEntryBytes;
  return entry_bytes * bpf_map__max_entries(map);
}

// All but the ring, and what the kernel keeps for each thread.
uint64_t MostTableBytes(const probe_bpf& object) {
  uint64_t bytes = 0;
  if (object.rodata->config.max_stack > 0) bytes = MappingTracker::kBufferBytes * PossibleCpus();
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object.obj) bytes += MostBytesOf(map);
  return bytes;
}

// A map that a session does not use has one entry.
Result<> SizeMaps(const Instrumentation& options, const probe_bpf& object) {
  const pmud_config& config = object.rodata->config;
  const auto& maps = object.maps;
  bpf_map__set_autocreate(maps.ring, false);
  bpf_map__set_value_size(maps.thread_counts,
                          offsetof(pmud_thread_counts, counters) +
                              options.counters.size() * sizeof(pmud_thread_counter));
  bpf_map__set_value_size(maps.near_calls, CallBytes(config));
  bpf_map__set_value_size(maps.far_calls, CallBytes(config));
  bpf_map__set_key_size(maps.groups, GroupKeyBytes(config));
  const size_t probes = options.CountProbes();
  const bool has_calls = config.returns != 0;
  const bool has_any_calls = has_calls && !options.is_trial;
  for (const auto& [map, entries] : std::initializer_list<std::pair<bpf_map*, size_t>>{
           {maps.alarms, sysconf(_SC_PAGESIZE)},
           {maps.tallies, probes},
           {maps.guards, probes},
           {maps.sites, (has_calls || config.has_programs != 0 ? options.sites.size() : 0) +
                            (has_any_calls ? kMaxLateSites : 0)},
           {maps.steps, options.ops.size()},
           {maps.patterns, options.patterns.size()},
           {maps.held_value_chunks,
            config.holds_value_chunks != 0 ? PMUD_MAX_HELD_VALUE_CHUNKS : 0},
           {maps.near_calls, has_calls ? PMUD_NEAR_CALLS : 0},
           {maps.far_calls, has_any_calls ? MaxCalls(options) : 0},
           {maps.jump_targets, has_any_calls ? PMUD_MAX_JUMP_TARGETS : 0},
           {maps.named_stacks, has_calls && config.max_stack > 0 ? PMUD_MAX_NAMED_STACKS : 0},
           {maps.thread_counts, options.counters.empty() ? 0 : PMUD_MAX_COUNTED_THREADS},
           {maps.events, PossibleCpus() * kMaxCounters},
           {maps.rules, config.max_stack > 0 ? PMUD_RULE_SLOTS : 0},
           {maps.groups, config.output == PMUD_OUTPUT_GROUPS ? MaxGroups(options) : 0}}) {
    if (bpf_map__set_max_entries(map, std::max<size_t>(entries, 1)) != 0)
      return FailErrno("cannot size a BPF map");
  }
  return Ok{};
}

Result<LoadedBpf> LoadAllButTheProbe(const Instrumentation& options) {
  const bool judges_calls = options.settings.returns != 0 && !options.is_trial;
  const bool has_kprobes =
      judges_calls && access("/sys/bus/event_source/devices/kprobe", F_OK) == 0;
  PMUD_ASSIGN(BpfObject object, Open<probe_bpf>(options));
  object->bss->state.roles_epoch = 1;
  const auto& programs = object->progs;
  for (const auto& [program, is_needed] : {std::pair(programs.note_namespace, true),
                                           {programs.on_exit, true},
                                           {programs.before_exit, has_kprobes},
                                           {programs.after_exec, judges_calls},
                                           {programs.on_switch, !options.counters.empty()},
                                           {programs.start_slice, !options.counters.empty()},
                                           {programs.stamp_file, true},
                                           {programs.on_fork, !options.traces_everyone()},
                                           {programs.on_exec, !options.traces_everyone()}}) {
    bpf_program__set_autoload(program, is_needed);
  }
  for (bpf_program* program :
       {programs.start_slice, programs.stamp_file, programs.note_namespace, programs.before_exit}) {
    bpf_program__set_autoattach(program, false);
  }

  PMUD_TRY(SizeMaps(options, *object));
  PMUD_ASSIGN(Share share, options.table_budget.Take(MostTableBytes(*object)));
  if (const int code = probe_bpf__load(object.get()); code != 0) return LoadFailure(-code);
  return LoadedBpf{std::move(share), std::move(object)};
}

// The object borrows the maps of the one that was loaded first.
template <typename Skeleton>
Result<Fd> LoadForUprobes(const Instrumentation& options, const LoadedBpf& first,
                          const Skeleton& object, bpf_program* program) {
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object.obj) {
    if (map == object.maps.rodata) continue;
    const bpf_map* lent = map == object.maps.bss
                              ? first.object->maps.bss
                              : bpf_object__find_map_by_name(first.object->obj, bpf_map__name(map));
    if (bpf_map__reuse_fd(map, map == object.maps.ring ? first.ring.get() : bpf_map__fd(lent)) !=
        0) {
      return FailErrno("cannot share a BPF map");
    }
  }
  bpf_program__set_autoload(program, true);
  if (options.use_uprobe_multi) {
    bpf_program__set_expected_attach_type(program,
                                          static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  }
  if (const int code = bpf_object__load(object.obj); code != 0) return LoadFailure(-code);
  return Duplicate(bpf_program__fd(program));
}

Result<> LoadTheProbe(const Instrumentation& options, LoadedBpf& loaded) {
  PMUD_ASSIGN(const BpfObject object, Open<probe_bpf>(options));
  const auto& programs = object->progs;
  const bool ends_calls = options.settings.returns != 0 && !options.is_trial;
  bpf_program__set_autoload(programs.end_call, ends_calls);
  const bool is_plain = options.ops.empty() && options.settings.output != PMUD_OUTPUT_GROUPS;
  bpf_program* program = is_plain ? programs.on_plain_hit : programs.on_hit;
  if (options.settings.returns != 0) program = programs.on_call;
  PMUD_ASSIGN(loaded.probe_program, LoadForUprobes(options, loaded, *object, program));
  if (ends_calls) {
    PMUD_ASSIGN(loaded.end_call_program, Duplicate(bpf_program__fd(programs.end_call)));
  }
  return Ok{};
}

Result<> LoadTheTouch(const Instrumentation& options, LoadedBpf& loaded) {
  PMUD_ASSIGN(const auto object, Open<touch_bpf>(options));
  PMUD_ASSIGN(loaded.touch_program,
              LoadForUprobes(options, loaded, *object, object->progs.on_touch));
  return Ok{};
}

}  // namespace

size_t CallBytes(const pmud_config& config) {
  return offsetof(pmud_call, details) +
         pmud_detail_words(config.counter_count, config.kept_registers) * sizeof(uint64_t);
}

// Clearing the ring's pages takes as long as loading the programs that do not use it, so the two
// are done at once.
Result<LoadedBpf> LoadBpf(const Instrumentation& options) {
  std::future<Result<Fd>> making_ring = std::async(std::launch::async, [&]() -> Result<Fd> {
    const int ring =
        bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, options.settings.buffer_bytes, nullptr);
    if (ring < 0) return LoadFailure(-ring);
    return Fd(ring);
  });
  PMUD_ASSIGN(LoadedBpf loaded, LoadAllButTheProbe(options));
  PMUD_ASSIGN(loaded.ring, making_ring.get());
  PMUD_TRY(LoadTheProbe(options, loaded));
  if (options.may_fault) PMUD_TRY(LoadTheTouch(options, loaded));
  return loaded;
}

}  // namespace pmud
