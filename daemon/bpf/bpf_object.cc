#include "daemon/bpf/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdarg>
#include <cstdio>

#include "abi/arch.h"
#include "common/limits.h"
#include "daemon/bpf/fallback.h"
#include "daemon/bpf/kernel_features.h"
#include "daemon/bpf/kernel_types.h"
#include "daemon/bpf/map_sizes.h"
#include "daemon/threads/perf_event.h"
#include "probe.skel.h"
#include "touch.skel.h"

namespace pmud {
namespace {

static_assert(kMaxCounters == PMUD_MAX_COUNTERS);
static_assert(kMaxListElements == PMUD_MAX_LIST_ELEMENTS);

// This is enough to fill a packet. Waking the daemon sooner would only make smaller packets.
constexpr uint64_t kMaxWakeBytes = uint64_t{512} << 10;

template <typename Skeleton>
using SkeletonPtr = std::unique_ptr<Skeleton, void (*)(Skeleton*)>;

int LogLibbpf(libbpf_print_level level, const char* format, va_list arguments) {
  return level == LIBBPF_WARN ? std::vfprintf(stderr, format, arguments) : 0;
}

Error LoadFailure(int code) {
  if (code == EPERM) {
    return Fail(
        "pmud may not load BPF programs. Run it as root, with CAP_SYS_ADMIN, outside lockdown. "
        "Before Linux 5.11 it also needs CAP_SYS_RESOURCE, or ulimit -l unlimited.");
  }
  if (access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
    return Fail("this kernel has no BTF. Boot one with CONFIG_DEBUG_INFO_BTF, and mount /sys.");
  }
  if (code == ENOMEM)
    return Fail("the kernel has no memory for this session. Try a smaller --buffer.");
  return Fail(
      "the kernel refused pmud's BPF programs: {}. They need Linux 5.10; run pmud in a terminal "
      "for details.",
      ErrnoText(code));
}

template <typename Skeleton>
SkeletonPtr<Skeleton> OpenBuildForKernel(const bpf_object_open_opts* options) {
  if constexpr (std::is_same_v<Skeleton, probe_bpf>) {
    if (UsesFallbackBpf()) return {OpenFallbackSkeleton(options), Skeleton::destroy};
  }
  return {Skeleton::open(options), Skeleton::destroy};
}

Result<Fd> ExtractTypes() {
  libbpf_set_print(LogLibbpf);
  const SkeletonPtr<probe_bpf> skeleton = OpenBuildForKernel<probe_bpf>(nullptr);
  if (!skeleton) return FailErrno("cannot open pmud's BPF programs");
  return ExtractKernelTypes(*bpf_object__btf(skeleton->obj));
}

const Result<Fd>& KernelTypes() {
  static const Result<Fd> types = ExtractTypes();
  return types;
}

// BPF has no bool in its shared structs.
uint8_t Flag(bool is_set) { return is_set ? 1 : 0; }

pmud_config ConfigFor(const Instrumentation& plan) {
  const HitSettings& settings = plan.settings;
  pmud_config config{};
  config.ring_bytes = settings.buffer_bytes;
  config.wake_bytes = std::min<uint64_t>(settings.buffer_bytes / 4, kMaxWakeBytes);
  config.possible_cpus = PossibleCpus();
  config.works_per_cpu = Flag(FallbackWorksPerCpu());
  config.address_mask = pmud_address_mask();
  config.page_shift = std::countr_zero(static_cast<uint64_t>(sysconf(_SC_PAGESIZE)));

  // The daemon's children are its symbolizers, unless it is the first process of a container and so
  // adopts orphans too.
  config.daemon_pid = getpid() == 1 ? 0 : getpid();
  config.every_process = Flag(plan.traces_everyone());
  config.is_confined = Flag(plan.rights.is_confined());
  config.follow = Flag(settings.follow);
  config.has_cgroups = Flag(!plan.cgroups.empty());

  config.sample_every = settings.sample_every;
  config.max_rate = settings.max_rate;
  config.slower_than_ns = settings.slower_than_ns;
  config.max_stack = settings.max_stack;
  config.takes_python = Flag(settings.takes_python);

  config.counter_count = plan.counters.size();
  for (size_t i = 0; i < plan.counters.size(); ++i)
    config.counter_sources[i] = plan.counters[i].source;

  const auto sends_list = [](const pmud_op& op) { return op.code == PMUD_CODE_SEND_LIST; };
  config.has_programs = Flag(!plan.ops.empty());
  config.has_lists = Flag(std::ranges::any_of(plan.ops, sends_list));
  config.has_contents = Flag(std::ranges::count(plan.ops, PMUD_CODE_JUMP, &pmud_op::code) > 0 ||
                             std::ranges::count(plan.ops, PMUD_CODE_OPEN, &pmud_op::code) > 0);
  config.reads_exit_registers =
      Flag(std::ranges::count(plan.ops, PMUD_CODE_EXIT_REGISTER, &pmud_op::code) > 0);
  config.kept_registers = settings.kept_registers;
  config.max_value_bytes = settings.max_value_bytes;
  config.holds_value_chunks = Flag(settings.holds_value_chunks);

  config.returns = Flag(settings.returns);
  config.takes_stacks_late = Flag(settings.takes_stacks_late);
  config.reports_entries = Flag(settings.reports_entries);
  config.has_goroutines = Flag(settings.has_goroutines);
  config.has_under = Flag(settings.has_under);
  config.has_chained_pairs = Flag(std::ranges::any_of(plan.sites, [](const ProbeSite& site) {
    return site.action.is_entry != 0 && site.action.exit == PMUD_EXIT_MARKER;
  }));
  config.explains_calls = Flag(settings.explains_calls);
  config.member_uid = plan.rights.caller().uid;

  config.output = settings.output;
  config.by_stack = Flag(settings.by_stack);
  config.by_pid = Flag(settings.by_pid);
  config.by_tid = Flag(settings.by_tid);
  config.by_comm = Flag(settings.by_comm);
  config.by_cgroup = Flag(settings.by_cgroup);
  config.key_values = settings.key_values;
  config.has_sum = Flag(settings.has_sum);
  config.has_slowest = Flag(settings.slowest_calls > 0);
  return config;
}

// The caller then chooses which of its programs are to be loaded.
template <typename Skeleton>
Result<SkeletonPtr<Skeleton>> OpenSkeleton(const pmud_config& config) {
  // Without the extract, libbpf looks for the kernel's types itself and says what is wrong.
  const Result<Fd>& types = KernelTypes();
  const std::string path = types.ok() ? PathToDescriptor(types->get()) : "";
  const bpf_object_open_opts options{.sz = sizeof options,
                                     .btf_custom_path = types.ok() ? path.c_str() : nullptr};
  SkeletonPtr<Skeleton> skeleton = OpenBuildForKernel<Skeleton>(&options);
  if (!skeleton) return FailErrno("cannot open pmud's BPF programs");
  skeleton->rodata->config = config;
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton->obj) bpf_program__set_autoload(program, false);
  return skeleton;
}

void ChooseHooks(const Instrumentation& plan, bool reviews_calls, const probe_bpf& skeleton) {
  const auto& programs = skeleton.progs;
  const bool has_kprobes = access("/sys/bus/event_source/devices/kprobe", F_OK) == 0;
  bpf_program__set_autoload(programs.note_namespace, true);
  bpf_program__set_autoload(programs.read_version, true);
  bpf_program__set_autoload(programs.on_exit, true);
  bpf_program__set_autoload(programs.on_fork, !plan.traces_everyone());
  bpf_program__set_autoload(programs.on_exec, !plan.traces_everyone());
  bpf_program__set_autoload(programs.on_switch, !plan.counters.empty());
  bpf_program__set_autoload(programs.start_slice, !plan.counters.empty());
  bpf_program__set_autoload(programs.before_exit, reviews_calls && has_kprobes);
  bpf_program__set_autoload(programs.after_exec, reviews_calls);

  // The daemon runs the first three itself, and goes on without the last if it cannot be attached.
  bpf_program__set_autoattach(programs.note_namespace, false);
  bpf_program__set_autoattach(programs.read_version, false);
  bpf_program__set_autoattach(programs.start_slice, false);
  bpf_program__set_autoattach(programs.before_exit, false);
}

// The simplest program that can do the work, since it is the quickest to verify.
bpf_program* RecordProgramOf(const probe_bpf& skeleton) {
  const pmud_config& config = skeleton.rodata->config;
  if (config.returns != 0) return skeleton.progs.on_call;
  if (config.has_programs != 0 || config.has_under != 0 || config.output == PMUD_OUTPUT_GROUPS)
    return skeleton.progs.on_hit;
  return skeleton.progs.on_plain_hit;
}

// Makes `borrower` use the ring, and the maps and variables of `owner`.
template <typename Skeleton>
Result<> ShareMaps(const probe_bpf& owner, int ring_map, const Skeleton& borrower) {
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, borrower.obj) {
    // What a thread has sent of its stack is true only of one ring.
    if (map == borrower.maps.rodata || bpf_map__name(map) == std::string_view("stack_copies"))
      continue;
    int shared = ring_map;
    if (map == borrower.maps.bss) {
      shared = bpf_map__fd(owner.maps.bss);
    } else if (map != borrower.maps.ring) {
      shared = bpf_map__fd(bpf_object__find_map_by_name(owner.obj, bpf_map__name(map)));
    }
    if (bpf_map__reuse_fd(map, shared) != 0) return FailErrno("cannot share a BPF map");
  }
  return Ok{};
}

Result<> ShareWatchedThreads(const probe_bpf& owner, const probe_bpf& borrower) {
  if (bpf_map__reuse_fd(borrower.maps.watched_threads, bpf_map__fd(owner.maps.watched_threads)) !=
          0 ||
      bpf_map__reuse_fd(borrower.maps.watch_filter, bpf_map__fd(owner.maps.watch_filter)) != 0)
    return FailErrno("cannot share a BPF map");
  return Ok{};
}

// Returns a descriptor of the program that outlives `object`.
Result<Fd> LoadUprobeProgram(bpf_object* object, bpf_program* program,
                             std::optional<uint32_t> attach_type) {
  bpf_program__set_autoload(program, true);
  if (attach_type)
    bpf_program__set_expected_attach_type(program, static_cast<bpf_attach_type>(*attach_type));
  const int status = bpf_object__load(object);
  if (status != 0) return LoadFailure(-status);
  return Duplicate(bpf_program__fd(program));
}

Result<Fd> CreateRing(uint64_t bytes) {
  // Before Linux 5.11, libbpf's first call raises RLIMIT_MEMLOCK, and another thread's would not
  // wait for that. This makes that call, or waits for it.
  MissingKernelFeatures();
  const int ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, bytes, nullptr);
  if (ring < 0) return LoadFailure(-ring);
  return Fd(ring);
}

}  // namespace

PendingRing CreateRingInBackground(uint64_t bytes) {
  return std::async(std::launch::async, CreateRing, bytes);
}

Result<std::unique_ptr<BpfObject>> BpfObject::Load(const Instrumentation& plan, Use use,
                                                   const BpfObject* earlier) {
  if (UsesFallbackBpf()) PMUD_TRY(CheckFallbackCanServe(plan));
  std::unique_ptr<BpfObject> object(new BpfObject());
  object->reviews_calls_ = plan.settings.returns && use == Use::kTrace;
  object->may_fault_ = plan.may_fault && !UsesFallbackBpf();
  PMUD_ASSIGN(object->skeleton_, OpenSkeleton<probe_bpf>(ConfigFor(plan)));

  probe_bpf& skeleton = object->skeleton();
  skeleton.bss->state.roles_epoch = 1;
  ChooseHooks(plan, object->reviews_calls_, skeleton);
  bpf_map__set_autocreate(skeleton.maps.ring, false);
  PMUD_TRY(SizeMaps(plan, use == Use::kCalibration, skeleton));
  if (earlier != nullptr) PMUD_TRY(ShareWatchedThreads(earlier->skeleton(), skeleton));
  PMUD_ASSIGN(object->table_share_, plan.table_budget.Take(MaxTableBytes(skeleton)));
  const int status = probe_bpf__load(&skeleton);
  if (status != 0) return LoadFailure(-status);
  return object;
}

Result<HitPrograms> BpfObject::LoadHitPrograms(int ring_map,
                                               std::optional<uint32_t> attach_type) const {
  HitPrograms programs;
  PMUD_ASSIGN(const auto probe, OpenSkeleton<probe_bpf>(config()));
  PMUD_TRY(ShareMaps(*skeleton_, ring_map, *probe));
  bpf_program__set_autoload(probe->progs.end_call, reviews_calls_);
  PMUD_ASSIGN(programs.record, LoadUprobeProgram(probe->obj, RecordProgramOf(*probe), attach_type));
  if (reviews_calls_) {
    PMUD_ASSIGN(programs.end_call, Duplicate(bpf_program__fd(probe->progs.end_call)));
  }
  if (!may_fault_) return programs;

  PMUD_ASSIGN(const auto prefault, OpenSkeleton<touch_bpf>(config()));
  PMUD_TRY(ShareMaps(*skeleton_, ring_map, *prefault));
  PMUD_ASSIGN(programs.prefault,
              LoadUprobeProgram(prefault->obj, prefault->progs.on_touch, attach_type));
  return programs;
}

Result<Fd> BpfObject::LoadGateForRequests(const pmud_config& config, int ring_map,
                                          std::optional<uint32_t> attach_type) const {
  PMUD_ASSIGN(const auto probe, OpenSkeleton<probe_bpf>(config));
  PMUD_TRY(ShareMaps(*skeleton_, ring_map, *probe));
  return LoadUprobeProgram(probe->obj, probe->progs.on_gate, attach_type);
}

Result<Fd> BpfObject::LoadGateForMemory(int ring_map, std::optional<uint32_t> attach_type) const {
  if (UsesFallbackBpf()) {
    PMUD_ASSIGN(const auto probe, OpenSkeleton<probe_bpf>(config()));
    PMUD_TRY(ShareMaps(*skeleton_, ring_map, *probe));
    bpf_program* program = bpf_object__find_program_by_name(probe->obj, "on_gate_for_memory");
    return LoadUprobeProgram(probe->obj, program, attach_type);
  }
  PMUD_ASSIGN(const auto sleepable, OpenSkeleton<touch_bpf>(config()));
  PMUD_TRY(ShareMaps(*skeleton_, ring_map, *sleepable));
  return LoadUprobeProgram(sleepable->obj, sleepable->progs.on_gate_for_memory, attach_type);
}

Result<ProbeSkeleton> BpfObject::LoadForScheduler(uint32_t max_stack, int ring_map) const {
  pmud_config own_config = config();
  own_config.runs_in_scheduler = 1;
  own_config.max_stack = max_stack;
  PMUD_ASSIGN(ProbeSkeleton probe, OpenSkeleton<probe_bpf>(own_config));
  PMUD_TRY(ShareMaps(*skeleton_, ring_map, *probe));
  const auto& programs = probe->progs;
  for (bpf_program* program : {programs.why_on_switch, programs.why_on_waking, programs.why_on_exit,
                               programs.why_on_timer, programs.name_kernel_address})
    bpf_program__set_autoload(program, true);
  bpf_program__set_autoattach(programs.why_on_timer, false);
  bpf_program__set_autoattach(programs.name_kernel_address, false);
  const int status = bpf_object__load(probe->obj);
  if (status != 0) return LoadFailure(-status);
  return probe;
}

const pmud_config& BpfObject::config() const { return skeleton_->rodata->config; }

std::optional<int> BpfObject::cookie_map() const {
  if (config().works_per_cpu == 0) return std::nullopt;
  return bpf_object__find_map_fd_by_name(skeleton_->obj, "passed_cookies");
}

pmud_state& BpfObject::state() const { return skeleton_->bss->state; }

Result<uint32_t> RunProgram(const bpf_program* program, uint64_t argument, std::optional<int> cpu) {
  bpf_test_run_opts options{
      .sz = sizeof options, .ctx_in = &argument, .ctx_size_in = sizeof argument};
  if (cpu) {
    options.flags = BPF_F_TEST_RUN_ON_CPU;
    options.cpu = *cpu;
  }
  if (bpf_prog_test_run_opts(bpf_program__fd(program), &options) != 0)
    return FailErrno("cannot run {}", bpf_program__name(program));
  return options.retval;
}

}  // namespace pmud
