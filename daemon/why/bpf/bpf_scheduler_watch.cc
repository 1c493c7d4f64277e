#include "daemon/why/bpf/bpf_scheduler_watch.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>

#include "common/os/memory_map.h"
#include "daemon/threads/perf_event.h"
#include "daemon/why/bpf/event_reader.h"
#include "probe.skel.h"

namespace pmud {
namespace {

class BpfSchedulerWatch final : public SchedulerWatch {
 public:
  explicit BpfSchedulerWatch(std::shared_ptr<BpfThreadMonitor> threads)
      : threads_(std::move(threads)), events_(std::bind_front(&BpfSchedulerWatch::NameOf, this)) {}

  Result<> Start(const Instrumentation& plan) {
    PMUD_ASSIGN(ring_share_, plan.table_budget.Take(plan.settings.buffer_bytes));
    PMUD_ASSIGN(ring_map_, CreateRingInBackground(plan.settings.buffer_bytes).get());
    PMUD_TRY(OpenRing());
    PMUD_ASSIGN(programs_,
                threads_->object().LoadForScheduler(plan.settings.why_max_stack, ring_map_.get()));
    if (probe_bpf__attach(programs_.get()) != 0) return FailErrno("cannot hook the scheduler");
    for (const int cpu : cpus_.TakeNewCpus())
      PMUD_TRY(StartSampling(cpu).Context("cannot sample the CPUs for --why"));
    return Ok{};
  }

  int wake_fd() const override { return ring_map_.get(); }

  // libbpf stops at a record that is still being written, and later ones may be complete. Their
  // writers have interrupts off, so the wait is short.
  void Drain(const std::function<void(SchedulerEvent)>& take) override {
    read_until_ = std::atomic_ref(*written_bytes()).load(std::memory_order_acquire);
    if (has_read_enough()) return;
    take_ = &take;
    while (!has_read_enough()) ring_buffer__consume(ring_.get());
    std::atomic_ref(threads_->object().state().scheduler_reader_woken) = 0;
  }

  Losses losses() const override {
    pmud_state& state = threads_->object().state();
    return {std::atomic_ref(state.lost_scheduler_events),
            std::atomic_ref(state.last_lost_scheduler_event_ns)};
  }

  // A CPU that cannot be sampled may be on its way out again, and is tried at the next look.
  void Maintain() override {
    if (!cpus_.IsDue()) return;
    for (const int cpu : cpus_.TakeNewCpus()) {
      if (!StartSampling(cpu).ok()) cpus_.Forget();
    }
  }

 private:
  // A ring's first page says how much has been read, and its second how much has been written.
  uint64_t* read_bytes() const { return positions_.get(); }
  uint64_t* written_bytes() const { return positions_.get() + page_bytes_ / sizeof(uint64_t); }
  bool has_read_enough() const { return std::atomic_ref(*read_bytes()) >= read_until_; }

  Result<> OpenRing() {
    PMUD_ASSIGN(positions_, MapDescriptor<uint64_t>(ring_map_.get(), 2 * page_bytes_, PROT_READ));
    // After a negative result, libbpf consumes the record and stops.
    const auto on_record = [](void* context, void* record, size_t /*size*/) {
      auto& self = *static_cast<BpfSchedulerWatch*>(context);
      std::optional<SchedulerEvent> event = self.events_.Read(record);
      if (event) (*self.take_)(*std::move(event));
      return self.has_read_enough() ? -1 : 0;
    };
    ring_.reset(ring_buffer__new(ring_map_.get(), on_record, this, nullptr));
    if (!ring_) return FailErrno("cannot map the ring");
    return Ok{};
  }

  Result<> StartSampling(int cpu) {
    perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    attributes.sample_period = kWhySamplePeriodNs;
    attributes.exclude_idle = 1;
    PMUD_ASSIGN(Fd timer, OpenPerfEvent(attributes, /*pid=*/-1, cpu));
    const int program = bpf_program__fd(programs_->progs.why_on_timer);
    if (ioctl(timer.get(), PERF_EVENT_IOC_SET_BPF, program) != 0)
      return FailErrno("on CPU {}", cpu);
    timers_.insert_or_assign(cpu, std::move(timer));
    return Ok{};
  }

  // For an address without a name, the kernel prints the address.
  std::optional<std::string> NameOf(uint64_t address) const {
    const Result<uint32_t> status = RunProgram(programs_->progs.name_kernel_address, address);
    std::array<char, PMUD_KERNEL_NAME_BYTES> text{};
    const uint32_t key = 0;
    if (!status.ok() || *status != 0 ||
        bpf_map_lookup_elem(bpf_map__fd(programs_->maps.kernel_name), &key, text.data()) != 0)
      return std::nullopt;
    std::string name(text.data(), strnlen(text.data(), text.size()));
    if (name.starts_with("0x")) return std::nullopt;
    return name;
  }

  const std::shared_ptr<BpfThreadMonitor> threads_;
  const size_t page_bytes_ = sysconf(_SC_PAGESIZE);
  EventReader events_;
  Share ring_share_;
  Fd ring_map_;
  MemoryMap<uint64_t> positions_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_{nullptr, ring_buffer__free};
  ProbeSkeleton programs_{nullptr, nullptr};
  CpuWatch cpus_;
  std::map<int, Fd> timers_;  // by CPU

  // These two are for the Drain that is under way.
  uint64_t read_until_ = 0;
  const std::function<void(SchedulerEvent)>* take_ = nullptr;
};

}  // namespace

Result<std::shared_ptr<SchedulerWatch>> WatchScheduler(const Instrumentation& plan,
                                                       std::shared_ptr<BpfThreadMonitor> threads) {
  const auto watch = std::make_shared<BpfSchedulerWatch>(std::move(threads));
  PMUD_TRY(watch->Start(plan));
  return std::shared_ptr<SchedulerWatch>(watch);
}

}  // namespace pmud
