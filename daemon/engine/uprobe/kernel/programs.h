// The BPF programs that run at a session's uprobes, and the maps that tell them what to do there.
// This class loads and controls them. Placement attaches them to instructions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "common/result.h"
#include "daemon/bpf/bpf_object.h"
#include "daemon/engine/uprobe/kernel/file_identities.h"
#include "daemon/plan/instrumentation.h"

namespace pmud {

class Programs {
 public:
  // Blocks. `object` must outlive the result. The programs begin muted.
  static Result<std::unique_ptr<Programs>> Load(const Instrumentation& plan,
                                                const BpfObject& object, Fd ring,
                                                bool use_uprobe_multi);

  const BpfObject& object() const { return object_; }
  pmud_state& state() const { return object_.state(); }
  FileIdentities& files() { return files_; }

  bool use_uprobe_multi() const { return use_uprobe_multi_; }
  int record_program() const { return programs_.record.get(); }
  int prefault_program() const { return programs_.prefault.get(); }
  int end_call_program() const { return programs_.end_call.get(); }
  int ring_map() const { return ring_.get(); }
  // A record in this ring only wakes the daemon, when probes need an urgent repair.
  int alarm_map() const;

  void Arm();
  // No hit begins after this, but calls that are under way may still end.
  void Disarm();
  // The programs do nothing at all after this.
  void Mute();
  bool is_muted() const;

  // Fills in the sites from the index `first` on. Do this before they are attached.
  Result<> DescribeSites(uint32_t first, std::span<const ProbeSite> sites);
  // Lets calls go on in these functions. Do this after their exits are attached.
  Result<> AddJumpTargets(std::span<const JumpTarget> targets);
  // A jump to a target that is not followed is reported once. This has it reported again.
  void ForgetJumpTarget(uint64_t key);

 private:
  Programs(const BpfObject& object, Fd ring, HitPrograms programs, bool use_uprobe_multi);

  const BpfObject& object_;
  const Fd ring_;
  const HitPrograms programs_;
  const bool use_uprobe_multi_;
  FileIdentities files_;
};

}  // namespace pmud
