#include "daemon/engine/uprobe/gate/uprobe_gate.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include "abi/gate.h"
#include "daemon/engine/uprobe/gate/answer_maps.h"
#include "daemon/engine/uprobe/gate/gate_code.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "daemon/engine/uprobe/ring/ring_reader.h"
#include "probe.skel.h"

namespace pmud {
namespace {

// Every target gets the same file, so none may be able to change it.
Result<Fd> CreateCodeFile() {
  Fd file(memfd_create("pmud-gate", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  std::string code(sysconf(_SC_PAGESIZE), '\0');
  for (const size_t entry : {PMUD_GATE_FOR_MEMORY, PMUD_GATE_FOR_THE_REST})
    code.replace(entry, EmptyGateFunction().size(), EmptyGateFunction());
  PMUD_TRY(WriteAll(file.get(), code));
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    return FailErrno("cannot seal a file in memory");
  return file;
}

class UprobeGate final : public Gate {
 public:
  UprobeGate(std::shared_ptr<BpfThreadMonitor> threads, Fd code)
      : threads_(std::move(threads)),
        code_(std::move(code)),
        answers_(bpf_map__fd(threads_->object().skeleton().maps.answer_maps)) {}

  Result<> Load(const Instrumentation& plan, const Fd& ring, bool use_multi) {
    const BpfObject& object = threads_->object();
    PMUD_ASSIGN(ring_share_, plan.table_budget.Take(GateRingBytes(plan)));
    pmud_config config = object.config();
    config.ring_bytes = GateRingBytes(plan);
    config.kept_registers = 0;  // The record of a copied stack has no values.
    const std::optional<uint32_t> attach_type =
        use_multi ? std::optional(kUprobeMultiAttachType) : std::nullopt;
    PMUD_ASSIGN(const GatePrograms programs,
                object.LoadGatePrograms(config, ring.get(), attach_type));
    PMUD_TRY(Attach(programs.for_memory, PMUD_GATE_FOR_MEMORY, use_multi));
    PMUD_TRY(Attach(programs.for_the_rest, PMUD_GATE_FOR_THE_REST, use_multi));
    PMUD_ASSIGN(ring_, Duplicate(ring.get()));
    PMUD_ASSIGN(copies_, RingReader::Open(ring_.get(), config, unused_state_));
    return Ok{};
  }

  int code_file() const override { return code_.get(); }

  Result<std::unique_ptr<AnswerMap>> NewAnswerMap(size_t threads) override {
    return answers_.Add(threads);
  }

  void StartCounting() override { std::atomic_ref(threads_->object().state().armed) = PMUD_ARMED; }

  bool DrainCopiedStacks(EventSink& sink) override { return copies_->Drain(sink); }

 private:
  // The probe is for all processes, but only the session's targets have the file.
  Result<> Attach(const Fd& program, uint64_t offset, bool use_multi) {
    const Uprobe probe{.offset = offset};
    std::vector<uint64_t> refused;
    PMUD_TRY(AttachUprobes({.program = program.get(), .use_multi = use_multi, .file = code_.get()},
                           {&probe, 1}, links_, refused));
    if (!refused.empty()) return Fail("the kernel refuses a probe on pmud's own code");
    return Ok{};
  }

  const std::shared_ptr<BpfThreadMonitor> threads_;
  const Fd code_;
  AnswerMaps answers_;
  Share ring_share_;
  Fd ring_;
  // Nothing wakes this ring's reader. The agent's own records say when there is something to read.
  pmud_state unused_state_{};
  std::unique_ptr<RingReader> copies_;
  std::vector<UprobeLink> links_;
};

}  // namespace

uint64_t GateRingBytes(const Instrumentation& plan) {
  return plan.settings.max_stack > 0 ? plan.settings.buffer_bytes : sysconf(_SC_PAGESIZE);
}

Result<std::shared_ptr<Gate>> OpenUprobeGate(const Instrumentation& plan,
                                             std::shared_ptr<BpfThreadMonitor> threads,
                                             PendingRing ring, bool may_use_uprobe_multi) {
  PMUD_ASSIGN(Fd code, CreateCodeFile());
  const auto gate = std::make_shared<UprobeGate>(std::move(threads), std::move(code));
  PMUD_ASSIGN(const Fd ring_map, ring.get());
  PMUD_TRY(gate->Load(plan, ring_map, may_use_uprobe_multi && HasUprobeMulti()));
  return std::shared_ptr<Gate>(gate);
}

}  // namespace pmud
