// An engine puts probes into running programs and hands their hits to a session. There can be
// several ways to do that, each with code that it cannot probe, so a session works with a list of
// engines and knows them only by this interface. It uses one like this:
//
//   declined = co_await engine.Attach(probes); // The next engine is offered the declined ones.
//   engine.Start();
//   while (the trace runs) {
//     engine.Drain(sink);                      // In one task, which waits for a slow client.
//     co_await engine.Maintain();              // In another task, which never does.
//   }
//   engine.Stop();
//   co_await engine.Finish();
//   do {
//     engine.Drain(sink);
//     totals = co_await engine.Flush();
//   } while (some hit in the totals has neither arrived nor been lost);
//
// To add an engine, implement Engine in a folder beside uprobe/ and add it to the list in
// builtin/builtin_engines.cc. tests/unit/session_test.cc has a very small one.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/result.h"
#include "daemon/async/task.h"
#include "daemon/engine/events.h"
#include "daemon/engine/totals.h"
#include "daemon/stacks/rule_cache.h"
#include "proto/trace.pb.h"

namespace pmud {

// A probe that an engine will not take. Each probe ends up with at most one engine, which is why
// the engines' counts can be added up.
struct Declined {
  uint32_t probe = 0;  // an index into Instrumentation::sites
  // A clause that names the probe, such as "the kernel refuses a probe on libc:malloc". The user
  // sees it if no other engine takes the probe.
  std::string reason;
};

// Every method is called on the daemon's Asio thread and must not block it. Work that waits for the
// kernel belongs on Services::workers. Drain, Flush and Stop may be called while Maintain or Finish
// is suspended.
class Engine {
 public:
  // Each descriptor signals an edge when the session should call the engine at once. The session
  // also calls it every 50 ms, so -1 will do.
  struct WakeFds {
    int drain = -1;
    int maintain = -1;
  };

  struct Status {
    // The trace ends when no engine has a probe left.
    bool has_probes = true;
    // The longest that the session may wait before it calls Maintain again.
    uint64_t maintain_within_ns = UINT64_MAX;
  };

  // This runs on a background thread and may block. The session and its plan may be gone by then.
  virtual ~Engine() = default;

  virtual pb::Engine kind() const = 0;

  // Places the probes, which report nothing until Start. Returns those that this engine cannot
  // take. It is called once. An error fails the whole request.
  virtual Task<Result<std::vector<Declined>>> Attach(std::span<const uint32_t> probes) = 0;
  virtual Result<> Start() = 0;

  virtual WakeFds wake_fds() const = 0;
  // Where the session uploads the unwind rules that it learns. Null if the engine walks no stacks.
  virtual RuleCache* rule_cache() = 0;

  // Gives the sink the events that are waiting, until it asks for a pause. Returns true if it did
  // not and none is left. After false, the session calls again soon.
  virtual bool Drain(EventSink& sink) = 0;
  // An engine that gathers hits in the background returns when it last had all of them. A Drain
  // that begins after this call, and returns true, has given those.
  virtual uint64_t gathered_up_to_ns() const { return UINT64_MAX; }
  // Every hit that ended before this time has been drained or lost. An engine that can fall behind
  // for long knows this even while Drain returns false.
  virtual uint64_t drained_up_to_ns() const { return 0; }
  // Returns the totals since Start. They include the hits that are still waiting to be drained.
  virtual Task<Totals> Flush() = 0;
  // Keeps the probes in place as processes and files change. An error ends the trace early.
  virtual Task<Result<Status>> Maintain() = 0;

  // No hit begins after this, but calls that are under way may still end. It may be called again.
  virtual void Stop() = 0;
  // Turns the calls that are still under way into events, and begins to remove the probes. It is
  // called once, after Stop. Drain and Flush go on working.
  virtual Task<> Finish() = 0;
};

// The session, as its engines see it. Call it only on the Asio thread.
class EngineHost {
 public:
  virtual ~EngineHost() = default;

  // Tells the user something, in a whole sentence.
  virtual void AddNotice(std::string notice) = 0;
  // Says whether some of the engine's probes are out for a while. The list of sessions shows it.
  virtual void SetPaused(const Engine& engine, bool is_paused) = 0;
  // Says that hits may have been missed until now, without being counted as lost.
  virtual void NoteGap() {}
  // Offers probes to a further engine while the trace runs, and starts it. Call this from Maintain.
  virtual Task<Result<>> AddEngine(std::unique_ptr<Engine> engine,
                                   std::vector<uint32_t> probes) = 0;
  // Has Maintain called as soon as possible.
  virtual void RequestMaintenance() = 0;
  // Whether the trace has all the samples that were asked for, so that further hits are skipped.
  virtual bool reached_sample_limit() const = 0;
};

}  // namespace pmud
