// A session knows its engines only by their interface, so fake ones can drive a whole trace,
// without root and without the kernel's help.
#include <gmock/gmock.h>

#include <map>
#include <set>

#include "daemon/async/event_loop.h"
#include "daemon/engine/engine_factory.h"
#include "daemon/session/local_trace.h"
#include "trace/decoder.h"

namespace pmud {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;
using Lines = std::vector<std::string>;

// What a fake engine is to do.
struct Script {
  // Its hits carry this as their pid, which shows whose they are.
  uint32_t pid = 0;
  std::set<uint32_t> declined_probes;
  // For each probe that it takes.
  uint64_t delivered = 0;
  uint64_t lost = 0;
  uint64_t skipped = 0;
  // If this is set, it gathers its hits in the background, has them only after so many drains, and
  // runs until it is stopped.
  uint64_t drains_to_gather = 0;
};

// Makes up all its hits at the start, and then says that its probes are gone, which ends the trace.
class FakeEngine : public Engine {
 public:
  FakeEngine(Script script, Lines& calls) : script_(std::move(script)), calls_(calls) {}

  pb::Engine kind() const override { return pb::ENGINE_UPROBE; }

  Task<Result<std::vector<Declined>>> Attach(std::span<const uint32_t> probes) override {
    std::vector<Declined> declined;
    for (const uint32_t probe : probes) {
      calls_.push_back(fmt::format("{} is offered {}", script_.pid, probe));
      if (script_.declined_probes.contains(probe)) {
        declined.push_back({probe, fmt::format("engine {} declines {}", script_.pid, probe)});
      } else {
        probes_.push_back(probe);
      }
    }
    co_return declined;
  }

  Result<> Start() override {
    calls_.push_back(fmt::format("{} starts", script_.pid));
    for (const uint32_t probe : probes_) waiting_.insert(waiting_.end(), script_.delivered, probe);
    return Ok{};
  }

  WakeFds wake_fds() const override { return {}; }
  RuleCache* rule_cache() override { return nullptr; }

  uint64_t gathered_up_to_ns() const override { return has_gathered() ? UINT64_MAX : 0; }

  bool Drain(EventSink& sink) override {
    ++drains_;
    if (!has_gathered()) return true;
    while (!waiting_.empty()) {
      const Hit hit{.header = {.probe = waiting_.back(), .pid = script_.pid, .tid = script_.pid}};
      waiting_.pop_back();
      if (sink.OnHit(hit) == EventSink::Next::kPause) return false;
    }
    return true;
  }

  Task<Totals> Flush() override {
    Totals totals;
    totals.hits = probes_.size() * (script_.delivered + script_.lost + script_.skipped);
    totals.skipped = probes_.size() * script_.skipped;
    if (script_.lost > 0) {
      const std::string notice = fmt::format("engine {} lost some hits.", script_.pid);
      totals.losses.push_back({probes_.size() * script_.lost, notice});
    }
    co_return totals;
  }

  Task<Result<Status>> Maintain() override {
    co_return Status{.has_probes = script_.drains_to_gather > 0};
  }

  void Stop() override {}

  Task<> Finish() override {
    calls_.push_back(fmt::format("{} finishes", script_.pid));
    co_return;
  }

 private:
  bool has_gathered() const { return drains_ >= script_.drains_to_gather; }

  const Script script_;
  Lines& calls_;
  std::vector<uint32_t> probes_;
  std::vector<uint32_t> waiting_;  // The probe of each hit that has yet to be drained.
  uint64_t drains_ = 0;
};

class FakeThreadMonitor : public ThreadMonitor {
 public:
  static constexpr uint64_t kUntracedChildren = 7;

  Result<> Attach() override { return Ok{}; }
  Result<> StartCounting() override { return Ok{}; }
  void Detach() override {}
  void Ignore(pid_t /*pid*/) override {}
  size_t CountLiveTargets() const override { return 1; }
  bool HasNewCpus() override { return false; }
  void CountOnNewCpus() override {}
  Lines TakeNotices() override { return {}; }
  ProcessTotals ReadTotals() const override { return {.untraced_children = kUntracedChildren}; }
};

class FakeFactory : public EngineFactory {
 public:
  FakeFactory(std::vector<Script> scripts, Lines& calls)
      : scripts_(std::move(scripts)), calls_(calls) {}

  Task<Result<EngineSet>> Create(EngineContext /*context*/) override {
    EngineSet set{.threads = std::make_shared<FakeThreadMonitor>()};
    for (const Script& script : scripts_)
      set.engines.push_back(std::make_unique<FakeEngine>(script, calls_));
    co_return set;
  }

  Task<pb::Returns> Explain(TracePlan& /*plan*/, Services& /*services*/) override {
    co_return pb::Returns();
  }

  Result<uint64_t> Clean(pid_t /*pid*/) const override { return uint64_t{0}; }

  std::vector<FeatureCheck> CheckFeatures(const DaemonOptions& /*options*/) const override {
    return {};
  }

 private:
  const std::vector<Script> scripts_;
  Lines& calls_;
};

// What a client would get from a session, and what its engines were asked.
struct SessionOutcome : TraceSink {
  void OnHeader(const pb::Header& header) override {
    for (const pb::Probe& probe : header.probes()) probes.push_back(NameOf(probe));
  }
  void OnSample(const Sample& sample) override {
    ++samples[fmt::format("{} from {}", probes.at(sample.probe), sample.thread->pid)];
  }
  void OnNotice(std::string_view notice) override { notices.emplace_back(notice); }
  void OnSummary(const pb::Summary& /*summary*/) override {}
  void OnReset() override {}

  std::string Counts() const {
    return fmt::format("hits={} samples={} lost={} skipped={}", summary.hits(), summary.samples(),
                       summary.lost(), summary.skipped());
  }

  std::string error;
  Lines probes;
  std::map<std::string, uint64_t> samples;
  Lines notices;
  pb::Summary tally;
  pb::Summary summary;
  Lines engine_calls;
};

// The probes are program:f and program:g. Any file will do for them, since nothing probes it.
TracePlan PlanTwoProbes() {
  const std::shared_ptr<CodeFile> file =
      *CodeFile::Adopt(*OpenRegularFile("/proc/self/exe"), "program");
  TracePlan plan;
  for (const char* function : {"f", "g"}) {
    plan.probes.push_back({.file = file});
    plan.instrumentation.sites.push_back({.file = file->fd()});
    pb::Probe& probe = *plan.header.add_probes();
    probe.set_file("program");
    probe.set_function(function);
  }
  return plan;
}

enum class Until { kSummary, kTally };

Task<> ReadTrace(TracePlan plan, Until until, DaemonState& daemon_state, SessionOutcome& outcome) {
  const auto services = std::make_shared<Services>(daemon_state, Rights());
  const Result<std::shared_ptr<LocalTrace>> trace =
      co_await LocalTrace::Start(std::move(plan), services);
  if (!trace.ok()) {
    outcome.error = trace.error().message;
    co_return;
  }
  TraceDecoder decoder(outcome);
  const std::function<Result<>(pb::Reply&)> on_reply = [&](const pb::Reply& reply) -> Result<> {
    if (reply.has_frame()) return decoder.Decode(reply.frame());
    if (reply.has_tally()) {
      outcome.tally = reply.tally();
      (*trace)->Stop();
    }
    outcome.summary = reply.summary();
    return Ok{};
  };
  if (until == Until::kTally) (*trace)->AskForTally();
  const Result<> ran = co_await (*trace)->Run(on_reply);
  if (!ran.ok()) outcome.error = ran.error().message;
}

SessionOutcome RunSession(std::vector<Script> engines, TracePlan plan = PlanTwoProbes(),
                          Until until = Until::kSummary) {
  SessionOutcome outcome;
  EventLoop loop;
  DaemonState daemon_state(loop.executor(), {});
  daemon_state.engines = std::make_shared<FakeFactory>(std::move(engines), outcome.engine_calls);
  StartTask(loop.executor(), ReadTrace(std::move(plan), until, daemon_state, outcome));
  loop.Run();
  return outcome;
}

TEST(Sessions, SendAHeaderSamplesLossesAndASummary) {
  const SessionOutcome outcome = RunSession({{.pid = 1, .delivered = 5, .lost = 2, .skipped = 1}});
  ASSERT_EQ(outcome.error, "");
  EXPECT_THAT(outcome.probes, ElementsAre("program:f", "program:g"));
  EXPECT_THAT(outcome.samples,
              ElementsAre(Pair("program:f from 1", 5), Pair("program:g from 1", 5)));
  EXPECT_THAT(outcome.notices, ElementsAre("engine 1 lost some hits."));
  EXPECT_EQ(outcome.Counts(), "hits=16 samples=10 lost=4 skipped=2");
  EXPECT_EQ(outcome.summary.untraced_children(), FakeThreadMonitor::kUntracedChildren);
}

// Each engine has more hits than a packet holds, so the session must take turns between them.
TEST(Sessions, OfferASecondEngineWhatTheFirstDeclinesAndAddUpTheirCounts) {
  constexpr uint64_t kMany = 2 * kMaxSamplesPerPacket + 1;
  const SessionOutcome outcome =
      RunSession({{.pid = 1, .declined_probes = {1}, .delivered = kMany, .lost = 1, .skipped = 10},
                  {.pid = 2, .delivered = kMany + 1, .lost = 2, .skipped = 20}});
  ASSERT_EQ(outcome.error, "");
  EXPECT_THAT(outcome.engine_calls,
              ElementsAre("1 is offered 0", "1 is offered 1", "2 is offered 1", "1 starts",
                          "2 starts", "1 finishes", "2 finishes"));
  EXPECT_THAT(outcome.samples,
              ElementsAre(Pair("program:f from 1", kMany), Pair("program:g from 2", kMany + 1)));
  EXPECT_THAT(outcome.notices, ElementsAre("engine 1 lost some hits.", "engine 2 lost some hits."));
  EXPECT_EQ(outcome.Counts(),
            fmt::format("hits={} samples={} lost=3 skipped=30", 2 * kMany + 34, 2 * kMany + 1));
}

TEST(Sessions, LeaveASecondEngineAloneIfTheFirstTakesEveryProbe) {
  const SessionOutcome outcome = RunSession({{.pid = 1}, {.pid = 2, .delivered = 1}});
  ASSERT_EQ(outcome.error, "");
  EXPECT_THAT(outcome.engine_calls,
              ElementsAre("1 is offered 0", "1 is offered 1", "1 starts", "1 finishes"));
  EXPECT_THAT(outcome.samples, IsEmpty());
}

TEST(Sessions, GoOnWithoutAProbeThatNoEngineTakesAndSaySo) {
  const SessionOutcome outcome = RunSession(
      {{.pid = 1, .declined_probes = {0}, .delivered = 3}, {.pid = 2, .declined_probes = {0}}});
  ASSERT_EQ(outcome.error, "");
  EXPECT_THAT(outcome.notices, ElementsAre("engine 2 declines 0, so it is left out."));
  EXPECT_THAT(outcome.samples, ElementsAre(Pair("program:g from 1", 3)));
  EXPECT_EQ(outcome.Counts(), "hits=3 samples=3 lost=0 skipped=0");
}

TEST(Sessions, DoNotStartIfNoEngineTakesAnyProbe) {
  const SessionOutcome outcome =
      RunSession({{.pid = 1, .declined_probes = {0, 1}}, {.pid = 2, .declined_probes = {0, 1}}});
  EXPECT_EQ(outcome.error, "engine 2 declines 0. Probe a function that calls it instead.");
  EXPECT_THAT(outcome.engine_calls,
              ElementsAre("1 is offered 0", "1 is offered 1", "2 is offered 0", "2 is offered 1"));
}

TEST(Sessions, CountTheHitsPastTheSampleLimitAsSkipped) {
  TracePlan plan = PlanTwoProbes();
  plan.max_samples = 3;
  const SessionOutcome outcome = RunSession({{.pid = 1, .delivered = 5}}, std::move(plan));
  ASSERT_EQ(outcome.error, "");
  EXPECT_THAT(outcome.samples, ElementsAre(Pair("program:g from 1", 3)));
  EXPECT_EQ(outcome.Counts(), "hits=10 samples=3 lost=0 skipped=7");
}

TEST(Sessions, AnswerATallyOnlyOnceAnEngineHasGatheredTheHitsBeforeIt) {
  const SessionOutcome outcome = RunSession({{.pid = 1, .delivered = 5, .drains_to_gather = 5}},
                                            PlanTwoProbes(), Until::kTally);
  ASSERT_EQ(outcome.error, "");
  EXPECT_EQ(outcome.tally.samples(), 10);
}

}  // namespace
}  // namespace pmud
