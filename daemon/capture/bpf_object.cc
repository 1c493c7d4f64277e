#include "daemon/capture/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <future>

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

pmud_config ConfigFor(const CaptureOptions& options) {
  pmud_config config{.wake_bytes = std::min(options.ring_bytes / 4, kMaxWakeBytes),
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
  return config;
}

// None of its programs is to be loaded yet.
Result<BpfObject> Open(const CaptureOptions& options) {
  // Without the extract libbpf looks for itself, and says what is wrong.
  static const Result<Fd> types = ExtractTypes();
  const std::string path = types.ok() ? PathToDescriptor(types->get()) : "";
  const bpf_object_open_opts how{.sz = sizeof how,
                                 .btf_custom_path = types.ok() ? path.c_str() : nullptr};
  BpfObject object(probe_bpf__open_opts(&how), probe_bpf__destroy);
  if (!object) return FailErrno("cannot open pmud's BPF programs");
  object->rodata->config = ConfigFor(options);
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object->obj) bpf_program__set_autoload(program, false);
  return object;
}

Result<BpfObject> LoadAllButTheProbe(const CaptureOptions& options) {
  PMUD_ASSIGN(BpfObject object, Open(options));
  object->bss->state.roles_epoch = 1;
  const auto& programs = object->progs;
  for (const auto& [program, is_needed] : {std::pair(programs.note_namespace, true),
                                           {programs.on_exit, true},
                                           {programs.on_switch, !options.counters.empty()},
                                           {programs.start_slice, !options.counters.empty()},
                                           {programs.stamp_file, true},
                                           {programs.on_fork, !options.targets.empty()},
                                           {programs.on_exec, !options.targets.empty()}}) {
    bpf_program__set_autoload(program, is_needed);
  }
  for (bpf_program* program :
       {programs.start_slice, programs.stamp_file, programs.note_namespace}) {
    bpf_program__set_autoattach(program, false);
  }

  const auto& maps = object->maps;
  bpf_map__set_autocreate(maps.ring, false);
  bpf_map__set_value_size(maps.thread_counts,
                          offsetof(pmud_thread_counts, counters) +
                              options.counters.size() * sizeof(pmud_thread_counter));
  for (const auto& [map, entries] :
       {std::pair(maps.tallies, options.sites.size()),
        {maps.guards, options.sites.size()},
        {maps.thread_counts, options.counters.empty() ? 1 : PMUD_MAX_COUNTED_THREADS},
        {maps.events, PossibleCpus() * kMaxCounters},
        {maps.rules, options.max_stack > 0 ? PMUD_RULE_SLOTS : 1},
        {maps.groups, options.output == PMUD_OUTPUT_GROUPS ? PMUD_MAX_GROUPS : 1}}) {
    if (bpf_map__set_max_entries(map, entries) != 0) return FailErrno("cannot size a BPF map");
  }
  if (const int code = probe_bpf__load(object.get()); code != 0) return LoadFailure(-code);
  return object;
}

// From a second copy of the object, which borrows the first one's maps.
Result<Fd> LoadTheProbe(const CaptureOptions& options, const probe_bpf& first, int ring) {
  PMUD_ASSIGN(const BpfObject object, Open(options));
  bpf_map* lent = nullptr;
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object->obj) {
    lent = bpf_object__next_map(first.obj, lent);
    if (map != object->maps.rodata &&
        bpf_map__reuse_fd(map, map == object->maps.ring ? ring : bpf_map__fd(lent)) != 0) {
      return FailErrno("cannot share a BPF map");
    }
  }
  bpf_program* program = object->progs.on_hit;
  bpf_program__set_autoload(program, true);
  if (options.use_uprobe_multi) {
    bpf_program__set_expected_attach_type(program,
                                          static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  }
  if (const int code = bpf_object__load(object->obj); code != 0) return LoadFailure(-code);
  return Duplicate(bpf_program__fd(program));
}

}  // namespace

// Clearing the ring's pages takes as long as loading the programs that do not use it, so the two
// are done at once.
Result<LoadedBpf> LoadBpf(const CaptureOptions& options) {
  std::future<Result<Fd>> making_ring = std::async(std::launch::async, [&]() -> Result<Fd> {
    const int ring =
        bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, options.ring_bytes, nullptr);
    if (ring < 0) return LoadFailure(-ring);
    return Fd(ring);
  });
  PMUD_ASSIGN(BpfObject object, LoadAllButTheProbe(options));
  PMUD_ASSIGN(Fd ring, making_ring.get());
  PMUD_ASSIGN(Fd program, LoadTheProbe(options, *object, ring.get()));
  return LoadedBpf{std::move(object), std::move(ring), std::move(program)};
}

}  // namespace pmud
