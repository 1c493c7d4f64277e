#include "daemon/engine/uprobe/kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <atomic>
#include <numeric>
#include <vector>

#include "abi/bpf/calls.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "probe.skel.h"

namespace pmud {
namespace {

template <typename Value>
Result<> FillArray(const bpf_map* array, uint32_t first, const std::vector<Value>& values) {
  if (values.empty()) return Ok{};
  std::vector<uint32_t> keys(values.size());
  std::iota(keys.begin(), keys.end(), first);
  uint32_t count = values.size();
  if (bpf_map_update_batch(bpf_map__fd(array), keys.data(), values.data(), &count, nullptr) != 0)
    return FailErrno("cannot fill the BPF map {}", bpf_map__name(array));
  return Ok{};
}

}  // namespace

Programs::Programs(const BpfObject& object, Fd ring, HitPrograms programs, bool use_uprobe_multi)
    : object_(object),
      ring_(std::move(ring)),
      programs_(std::move(programs)),
      use_uprobe_multi_(use_uprobe_multi),
      files_(object) {}

Result<std::unique_ptr<Programs>> Programs::Load(const Instrumentation& plan,
                                                 const BpfObject& object, Fd ring,
                                                 bool use_uprobe_multi) {
  std::optional<uint32_t> attach_type;
  if (use_uprobe_multi) attach_type = kUprobeMultiAttachType;
  PMUD_ASSIGN(HitPrograms programs, object.LoadHitPrograms(ring.get(), attach_type));
  PMUD_TRY(FillArray(object.skeleton().maps.steps, 0, plan.ops));
  PMUD_TRY(FillArray(object.skeleton().maps.patterns, 0, plan.patterns));
  return std::unique_ptr<Programs>(
      new Programs(object, std::move(ring), std::move(programs), use_uprobe_multi));
}

int Programs::alarm_map() const { return bpf_map__fd(object_.skeleton().maps.alarms); }

void Programs::Arm() { std::atomic_ref(state().armed) = PMUD_ARMED; }

void Programs::Disarm() {
  // Programs that are muted already must stay so.
  uint32_t expected = PMUD_ARMED;
  const uint32_t next = object_.config().returns != 0 ? PMUD_CLOSING : PMUD_MUTED;
  std::atomic_ref(state().armed).compare_exchange_strong(expected, next);
}

void Programs::Mute() { std::atomic_ref(state().armed) = PMUD_MUTED; }

bool Programs::is_muted() const { return std::atomic_ref(state().armed) == PMUD_MUTED; }

Result<> Programs::DescribeSites(uint32_t first, std::span<const ProbeSite> sites) {
  // A plain hit does the same at every site, so its program never looks one up.
  const pmud_config& config = object_.config();
  if (config.returns == 0 && config.has_programs == 0 && config.has_under == 0) return Ok{};
  std::vector<pmud_site> actions;
  for (const ProbeSite& site : sites) {
    PMUD_ASSIGN(const FileIdentity file, files_.IdentifyProbed(site.file));
    pmud_site action = site.action;
    action.target_key = site.target ? pmud_target_key(file.version, *site.target) : 0;
    actions.push_back(action);
  }
  return FillArray(object_.skeleton().maps.sites, first, actions);
}

Result<> Programs::AddJumpTargets(std::span<const JumpTarget> targets) {
  const int map = bpf_map__fd(object_.skeleton().maps.jump_targets);
  const uint8_t followed = PMUD_TARGET_FOLLOWED;
  for (const JumpTarget& target : targets) {
    PMUD_ASSIGN(const FileIdentity file, files_.IdentifyProbed(target.file));
    const uint64_t key = pmud_target_key(file.version, target.offset);
    if (bpf_map_update_elem(map, &key, &followed, BPF_ANY) != 0)
      return FailErrno("cannot note the target of a tail call");
  }
  return Ok{};
}

void Programs::ForgetJumpTarget(uint64_t key) {
  bpf_map_delete_elem(bpf_map__fd(object_.skeleton().maps.jump_targets), &key);
}

}  // namespace pmud
