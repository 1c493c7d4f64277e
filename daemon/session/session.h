// One trace, from arming its probes to its summary.
//
// Two tasks share the work. One moves samples to the client, and waits when the client does. The
// other never waits for the client: it follows mappings, repairs probes, and stops the trace on
// time.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "daemon/async/async_channel.h"
#include "daemon/engine/uprobe/calls/call_keeper.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/session/sample_stream.h"
#include "daemon/stacks/unwinder.h"
#include "daemon/state/services.h"

namespace pmud {

class Session {
 public:
  // On success the probes are armed.
  static Task<Result<std::unique_ptr<Session>>> Start(TracePlan plan, Services& services,
                                                      AsyncChannel& client);
  Session(TracePlan plan, Services& services, AsyncChannel& client, Waiter samples, Waiter events);
  ~Session();

  // Ends once the summary is sent or the client is gone.
  Task<Result<>> Run();

  // Hits stop counting at once. Those before are still delivered.
  void Stop();

  const std::shared_ptr<Listing>& listing() const { return listing_; }

 private:
  Task<Result<>> Prepare();
  Task<> Load(Result<>& outcome);
  Task<> PrepareForStacks(Result<>& outcome);
  Task<> ExpectFiles();
  Result<> CheckFiles() const;
  Result<> NoteAttachment(const std::vector<uint32_t>& refused);
  Result<> WatchForNews();

  Task<> Deliver();
  Task<Result<>> DeliverAll();
  Task<Result<>> DeliverTheRest();
  Task<Result<bool>> Advance();
  Task<Totals> ReadTotals();

  Task<> Supervise();
  Task<> SuperviseUntilStop();
  void ListenToClient();
  void IgnoreOwnProcesses();
  bool TargetsAreGone();
  Task<> Repair();
  void NoteRepairs(const Repairs& repairs);
  void NoteReplacedFiles();
  void NoteGap(std::string_view what, std::optional<uint64_t> gap_ns);
  std::string PathOf(int file) const;
  void NoteRunaways(const std::vector<uint32_t>& probes);

  TracePlan plan_;
  Services& services_;
  AsyncChannel& client_;
  Waiter samples_waiter_;
  Waiter events_waiter_;

  // Shared with the worker that detaches it, which may outlive the session.
  std::shared_ptr<HitSource> source_;
  std::unique_ptr<Unwinder> unwinder_;
  std::optional<SampleStream> stream_;
  std::optional<CallKeeper> calls_;

  std::shared_ptr<Listing> listing_;
  std::set<pid_t> ignored_;
  std::set<uint32_t> runaways_;
  std::set<int> paused_;  // the files whose probes are out for a writer
  uint64_t orphaned_since_ns_ = 0;
  uint64_t tally_asked_ns_ = 0;
  uint64_t paused_ns_ = 0;  // when probes last came out for a writer
  uint64_t gaps_ = 0;
  bool told_of_orphans_ = false;
  bool told_of_refusal_ = false;
  bool is_stopping_ = false;
  bool is_supervised_ = true;
  Result<> delivery_ = Ok{};
};

}  // namespace pmud
