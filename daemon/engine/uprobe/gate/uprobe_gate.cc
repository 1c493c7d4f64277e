#include "daemon/engine/uprobe/gate/uprobe_gate.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "abi/gate.h"
#include "daemon/engine/uprobe/gate/answer_maps.h"
#include "daemon/engine/uprobe/gate/gate_code.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "daemon/engine/uprobe/ring/ring_reader.h"
#include "probe.skel.h"

namespace pmud {
namespace {

// It takes a stack of the greatest size that is ever copied.
constexpr uint64_t kUrgentRingBytes = uint64_t{4} * PMUD_MAX_COPY_BYTES;

// Every target gets the same file, so none may be able to change it.
Result<Fd> CreateCodeFile() {
  Fd file(memfd_create("pmud-gate", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  std::string code(sysconf(_SC_PAGESIZE), '\0');
  for (const size_t entry :
       {PMUD_GATE_FOR_MEMORY, PMUD_GATE_FOR_THE_REST, PMUD_GATE_FOR_URGENT_COPIES})
    code.replace(entry, EmptyGateFunction().size(), EmptyGateFunction());
  PMUD_TRY(WriteAll(file.get(), code));
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    return FailErrno("cannot seal a file in memory");
  return file;
}

class UprobeGate final : public Gate {
 public:
  UprobeGate(std::shared_ptr<BpfThreadMonitor> threads, Fd code, bool use_multi, Budget budget)
      : threads_(std::move(threads)),
        code_(std::move(code)),
        use_multi_(use_multi),
        answers_(bpf_map__fd(threads_->object().skeleton().maps.answer_maps), std::move(budget)) {}

  Result<> Load(const Instrumentation& plan, PendingRing ring) {
    PMUD_ASSIGN(ring_share_, plan.table_budget.Take(GateRingBytes(plan) + kUrgentRingBytes));
    if (plan.settings.max_stack > 0) {
      PMUD_TRY(AddRing(PMUD_GATE_FOR_URGENT_COPIES, CreateRingInBackground(kUrgentRingBytes),
                       kUrgentRingBytes));
    }
    PMUD_TRY(AddRing(PMUD_GATE_FOR_THE_REST, std::move(ring), GateRingBytes(plan)));
    PMUD_ASSIGN(const Fd program,
                threads_->object().LoadGateForMemory(rings_.back().map.get(), attach_type()));
    return Attach(program, PMUD_GATE_FOR_MEMORY);
  }

  int code_file() const override { return code_.get(); }

  Result<std::unique_ptr<AnswerMap>> NewAnswerMap(size_t threads) override {
    return answers_.Add(threads);
  }

  void StartCounting() override { std::atomic_ref(threads_->object().state().armed) = PMUD_ARMED; }

  bool DrainCopiedStacks(EventSink& sink) override {
    return std::ranges::all_of(rings_, [&](const Ring& ring) { return ring.reader->Drain(sink); });
  }

 private:
  struct Ring {
    Fd map;
    std::unique_ptr<RingReader> reader;
  };

  std::optional<uint32_t> attach_type() const {
    return use_multi_ ? std::optional(kUprobeMultiAttachType) : std::nullopt;
  }

  // Gives an entry point a program of its own, which sends the stacks that it copies to this ring.
  Result<> AddRing(uint64_t entry, PendingRing pending, uint64_t bytes) {
    pmud_config config = threads_->object().config();
    config.ring_bytes = bytes;
    config.kept_registers = 0;  // The record of a copied stack has no values.
    Ring& ring = rings_.emplace_back();
    PMUD_ASSIGN(ring.map, pending.get());
    PMUD_ASSIGN(ring.reader, RingReader::Open(ring.map.get(), config, unused_state_));
    PMUD_ASSIGN(const Fd program,
                threads_->object().LoadGateForRequests(config, ring.map.get(), attach_type()));
    return Attach(program, entry);
  }

  // The probe is for all processes, but only the session's targets have the file.
  Result<> Attach(const Fd& program, uint64_t offset) {
    const Uprobe probe{.offset = offset};
    std::vector<uint64_t> refused;
    PMUD_TRY(AttachUprobes({.program = program.get(), .use_multi = use_multi_, .file = code_.get()},
                           {&probe, 1}, links_, refused));
    if (!refused.empty()) return Fail("the kernel refuses a probe on pmud's own code");
    return Ok{};
  }

  const std::shared_ptr<BpfThreadMonitor> threads_;
  const Fd code_;
  const bool use_multi_;
  AnswerMaps answers_;
  Share ring_share_;
  // Nothing wakes the rings' reader. The agent's own records say when there is something to read.
  pmud_state unused_state_{};
  // The urgent one comes first.
  std::vector<Ring> rings_;
  std::vector<UprobeLink> links_;
};

}  // namespace

uint64_t GateRingBytes(const Instrumentation& plan) {
  const HitSettings& settings = plan.settings;
  if (settings.max_stack == 0) return sysconf(_SC_PAGESIZE);
  // A program reaches the most new code as it starts, which is also when it allocates the blocks
  // that stay. So `leaks` gets more room for the stacks that are copied then.
  constexpr uint64_t kRoomyFactor = 4;
  const bool is_roomy =
      settings.reports_entries && settings.buffer_is_default && !plan.rights.is_confined();
  return settings.buffer_bytes * (is_roomy ? kRoomyFactor : 1);
}

Result<std::shared_ptr<Gate>> OpenUprobeGate(const Instrumentation& plan,
                                             std::shared_ptr<BpfThreadMonitor> threads,
                                             PendingRing ring, bool may_use_uprobe_multi) {
  PMUD_ASSIGN(Fd code, CreateCodeFile());
  const auto gate =
      std::make_shared<UprobeGate>(std::move(threads), std::move(code),
                                   may_use_uprobe_multi && HasUprobeMulti(), plan.table_budget);
  PMUD_TRY(gate->Load(plan, std::move(ring)));
  return std::shared_ptr<Gate>(gate);
}

}  // namespace pmud
