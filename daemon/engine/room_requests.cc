#include "daemon/engine/room_requests.h"

#include "common/clock.h"
#include "daemon/async/waiter.h"

namespace pmud {
namespace {

constexpr uint64_t kPatienceNs = 30 * kNsPerSecond;

RoomRequest RequestFor(const Instrumentation& uprobes, CodeClaims* claims) {
  RoomRequest request;
  if (!uprobes.settings.follow) {
    for (const TargetProcess& target : uprobes.targets) request.processes.push_back(target.pid);
  }
  std::map<int, std::vector<uint64_t>> offsets_by_file;
  for (const ProbeSite& site : uprobes.sites) {
    if (claims == nullptr || (*claims)[site.file].uprobes.contains(site.offset))
      offsets_by_file[site.file].push_back(site.offset);
  }
  for (auto& [file, offsets] : offsets_by_file)
    request.offsets[InodeOf(StatusOf(file))] = std::move(offsets);
  return request;
}

}  // namespace

Task<> RoomRequests::MakeRoomFor(const Instrumentation& uprobes, CodeClaims* claims,
                                 Executor executor) {
  std::erase_if(inboxes_, std::mem_fn(&std::weak_ptr<RoomInbox>::expired));
  // A member may not slow down another's trace.
  if (inboxes_.empty() || uprobes.rights.is_confined()) co_return;
  const auto request = std::make_shared<const RoomRequest>(RequestFor(uprobes, claims));
  for (const std::weak_ptr<RoomInbox>& weak : inboxes_) {
    const std::shared_ptr<RoomInbox> inbox = weak.lock();
    if (inbox) inbox->push_back(request);
  }

  Result<Waiter> waiter = Waiter::Create(executor);
  const uint64_t deadline_ns = NowNs() + kPatienceNs;
  while (waiter.ok() && request.use_count() > 1 && NowNs() < deadline_ns)
    co_await waiter->Wait(kNsPerMs);
}

}  // namespace pmud
