#include "daemon/engine/patch/session/room_maker.h"

#include <algorithm>

#include "common/clock.h"
#include "common/probe_names.h"
#include "common/quantities.h"
#include "daemon/engine/float_notice.h"
#include "daemon/engine/patch/choice/retreat.h"

namespace pmud {
namespace {

std::vector<std::pair<int, uint64_t>> WantedCode(const RoomRequest& request,
                                                 const PatchSets& sets) {
  std::set<int> files;
  for (const std::shared_ptr<const PatchSet>& set : sets) files.insert(set->file->fd());
  std::vector<std::pair<int, uint64_t>> code;
  for (const int file : files) {
    const auto wanted = request.offsets.find(InodeOf(StatusOf(file)));
    if (wanted == request.offsets.end()) continue;
    for (const uint64_t offset : wanted->second) code.emplace_back(file, offset);
  }
  return code;
}

}  // namespace

bool RoomMaker::IsAboutOurTargets(const RoomRequest& request) const {
  if (request.processes.empty()) return true;
  return std::ranges::any_of(request.processes, [this](pid_t pid) { return patcher_.Traces(pid); });
}

Task<Result<>> RoomMaker::Grant(const RoomRequest& request) {
  if (!IsAboutOurTargets(request)) co_return Ok{};
  const std::vector<std::pair<int, uint64_t>> wanted = WantedCode(request, patcher_.sets());
  const auto is_in_the_way = [this](const std::pair<int, uint64_t>& code) {
    return (*claims_)[code.first].IsDisplaced(code.second);
  };
  if (std::ranges::none_of(wanted, is_in_the_way)) co_return Ok{};
  const Retreat retreat =
      PlanRetreat(context_.plan.instrumentation, patcher_.sets(), wanted, *claims_);

  // Loading is slow, so it comes before the gap.
  std::unique_ptr<Engine> uprobes;
  if (!retreat.probes.empty()) {
    PMUD_CO_ASSIGN(uprobes, co_await load_uprobes_(claims_));
  }
  const uint64_t gap_began_ns = NowNs();
  const std::function<void()> take_off = [&] { patcher_.AddPatches(retreat.sets); };
  co_await context_.services.workers.Run(take_off);
  if (uprobes) {
    std::vector<uint32_t> probes(retreat.probes.begin(), retreat.probes.end());
    PMUD_CO_TRY(co_await context_.host.AddEngine(std::move(uprobes), std::move(probes)));
    context_.host.NoteGap();
  }
  Announce(retreat.probes, NowNs() - gap_began_ns);
  NoteUnreadableFloats(retreat.probes, context_);
  co_return Ok{};
}

void RoomMaker::Announce(const std::set<uint32_t>& probes, uint64_t gap_ns) {
  std::set<std::string> names;
  for (const uint32_t probe : probes) names.insert(context_.plan.ProbeName(probe));
  std::string notice = "another trace needs uprobes on code that this one has patched.";
  if (!names.empty()) {
    notice += fmt::format(
        " From now on, --fast uses uprobes for {}. Hits there in the {} between "
        "may be missing.",
        SeveralProbes({names.begin(), names.end()}), FormatDuration(gap_ns));
  }
  if (context_.plan.exits) {
    notice +=
        " Calls that were under way there end as pending, and patched ones that jump there end as "
        "tail-call.";
  }
  context_.host.AddNotice(std::move(notice));
}

}  // namespace pmud
