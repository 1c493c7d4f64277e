#include "client/cluster/cluster_trace.h"

#include <algorithm>
#include <csignal>
#include <deque>
#include <map>

#include "client/cluster/kubectl.h"
#include "client/cluster/merging/live_merger.h"
#include "client/cluster/node_link.h"
#include "client/output/output.h"
#include "common/quantities.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// After so long, the user is told which nodes hold up the start.
constexpr uint64_t kQuietWaitNs = 3 * kNsPerSecond;

MergeOptions MergeOptionsOf(const LiveOptions& live) {
  const ViewOptions& view = live.view;
  return {.keeps_order = !view.totals || view.max_samples,
          .interval_ns = std::max(view.interval_ns, view.slice_ns),
          .duration_ns = live.request.duration_ns,
          .max_samples = view.max_samples};
}

// All nodes were asked the same, so the merged trace can keep what a replay of any recordings
// drops.
void KeepCommonSettings(const std::vector<pb::Header>& headers, pb::Header& merged) {
  merged.set_engine(headers[0].engine());
  *merged.mutable_under() = headers[0].under();
  merged.mutable_origin()->set_pmud_version(PMUD_VERSION);
  std::map<std::pair<std::string_view, std::string_view>, const pb::Module*> modules;
  for (const pb::Header& header : headers) {
    for (const pb::Module& module : header.modules())
      modules.try_emplace({module.path(), module.build_id()}, &module);
  }
  for (const auto& [key, module] : modules) *merged.add_modules() = *module;
  const std::string& why = headers[0].why_software_counters();
  const auto has_same_why = [&](const pb::Header& own) {
    return own.why_software_counters() == why;
  };
  const bool do_all_agree = std::ranges::all_of(headers, has_same_why);
  merged.set_why_software_counters(do_all_agree ? why : "only some nodes have hardware counters");
}

class ClusterTrace {
 public:
  ClusterTrace(const ClusterOptions& cluster, const LiveOptions& live, Signals signals)
      : cluster_(cluster), live_(live), signals_(std::move(signals)) {}

  Result<pb::Summary> Run(const MakeConsumer& make_consumer) {
    PMUD_TRY(Connect());
    WaitForAll([](NodeLink& link) { return link.is_ready(); });
    if (stop_signals_ > 0) return Fail("interrupted before any trace began.");
    for (NodeLink& link : links_) link.Start();
    WaitForAll([](NodeLink& link) { return link.stream().header().has_value(); });
    PMUD_TRY(SortOutFailures());

    const MergedHeader merged = MergeNodeHeaders();
    if (static_cast<size_t>(merged.header.probes_size()) > kMaxProbes)
      return Fail("the nodes have over {} different probes. Narrow the SPECs.", kMaxProbes);
    PMUD_ASSIGN(const std::unique_ptr<PacketConsumer> consumer, make_consumer(merged.header));
    consumer->sink().OnHeader(merged.header);
    for (const std::string& notice : merged.notices) consumer->sink().OnNotice(notice);
    PMUD_ASSIGN(pb::Summary summary, MergeUntilEnd(merged, *consumer));
    TellOfLaterPods(consumer->sink());
    summary.mutable_failed_hosts()->Add(absent_.begin(), absent_.end());
    consumer->sink().OnSummary(summary);
    PMUD_TRY(consumer->Flush());
    return summary;
  }

 private:
  Result<> Connect() {
    PMUD_ASSIGN(nodes_, FindNodes(cluster_, signals_));
    std::vector<std::string> first_words{kRelayCommand};
    if (live_.view.opens_to_stacks) first_words.emplace_back(kRelayStacksFlag);
    for (const Node& node : nodes_)
      links_.emplace_back(node.name, LaunchOn(node, cluster_, first_words), cluster_.timeout_ns);
    return Ok{};
  }

  // Waits until something comes, or until `until_ns`, and lets each node read what it has got.
  void Poll(uint64_t until_ns, const ViewNeeds& needs = {}) {
    std::vector<pollfd> waits;
    for (const NodeLink& link : links_) {
      for (const pollfd& wait : link.waits()) waits.push_back(wait);
      until_ns = std::min(until_ns, link.deadline_ns());
    }
    waits.push_back({signals_.fd(), POLLIN, 0});
    for (const int fd : needs.fds) waits.push_back({fd, POLLIN, 0});
    const uint64_t left_ns = std::min(until_ns - std::min(until_ns, NowNs()), kNsPerSecond);
    int timeout_ms = static_cast<int>((left_ns + kNsPerMs - 1) / kNsPerMs);
    if (needs.timeout_ms >= 0) timeout_ms = std::min(timeout_ms, needs.timeout_ms);
    if (poll(waits.data(), waits.size(), timeout_ms) < 0) return;

    const uint64_t now_ns = NowNs();
    for (size_t i = 0; i < links_.size(); ++i)
      links_[i].Attend({waits[2 * i], waits[2 * i + 1]}, now_ns);
    while (signals_.Take()) ++stop_signals_;
  }

  // Returns once each node has come so far, or has failed. A signal gives up on the rest.
  void WaitForAll(bool (*has_arrived)(NodeLink&)) {
    uint64_t tell_ns = NowNs() + kQuietWaitNs;
    for (;;) {
      std::vector<std::string> awaited;
      for (NodeLink& link : links_) {
        if (!link.is_open() || has_arrived(link)) continue;
        if (stop_signals_ > 0) {
          link.GiveUp("it had not begun when the trace was stopped");
        } else {
          awaited.push_back(link.name());
        }
      }
      if (awaited.empty()) return;
      if (NowNs() >= tell_ns) {
        Say(fmt::format("waiting for {}", Several(awaited)));
        tell_ns = UINT64_MAX;
      }
      Poll(tell_ns);
    }
  }

  // Nodes that fail often do so for one reason, which is then said once.
  Result<> SortOutFailures() {
    std::map<std::string, std::vector<std::string>> names_by_reason;
    size_t pods = 0;
    for (size_t i = 0; i < links_.size(); ++i) {
      NodeLink& link = links_[i];
      if (!link.stream().failure()) {
        tracing_.push_back(&link);
        pods += nodes_[i].pods.size();
        continue;
      }
      pb::FailedHost& failure = absent_.emplace_back();
      failure.set_host(link.name());
      failure.set_reason(*link.stream().failure());
      names_by_reason[failure.reason()].push_back(link.name());
    }
    const bool is_wrong_usage = std::ranges::all_of(links_, &NodeLink::was_wrong_usage);
    if (is_wrong_usage) return Error{absent_.front().reason(), kWrongUsage};
    for (const auto& [reason, names] : names_by_reason)
      Say(fmt::format("{} {} failed: {}", Several(names), names.size() == 1 ? "has" : "have",
                      reason));
    if (tracing_.empty()) return Fail("no node could be traced.");
    traced_ = fmt::format("{} on {}", Counted(pods, "pod"), Counted(tracing_.size(), "node"));
    return Ok{};
  }

  MergedHeader MergeNodeHeaders() const {
    std::vector<ClockReading> clocks;
    clocks.reserve(tracing_.size());
    for (const NodeLink* link : tracing_) clocks.push_back(link->clock());
    const std::vector<int64_t> clock_errors = ClockErrors(clocks);

    std::vector<pb::Header> headers(tracing_.size());
    std::vector<NamedHeader> named;
    std::vector<std::string> notices;
    for (size_t i = 0; i < tracing_.size(); ++i) {
      const std::string& name = tracing_[i]->name();
      headers[i] = *tracing_[i]->stream().header();
      // The daemon knows only the name of its own pod.
      headers[i].mutable_origin()->set_host(name);
      headers[i].mutable_origin()->clear_invocation();
      headers[i].set_start_wall_ns(headers[i].start_wall_ns() - clock_errors[i]);
      named.push_back({name, &headers[i]});
      if (clock_errors[i] == 0) continue;
      notices.push_back(fmt::format("the clock of {} is {} {}, so its times have been corrected.",
                                    name, FormatDuration(std::abs(clock_errors[i])),
                                    clock_errors[i] > 0 ? "ahead" : "behind"));
    }
    MergedHeader merged = MergeNamedHeaders(named);
    merged.has_several_hosts = true;
    merged.notices.insert(merged.notices.end(), notices.begin(), notices.end());
    KeepCommonSettings(headers, merged.header);
    merged.header.mutable_origin()->mutable_invocation()->Add(cluster_.invocation.begin(),
                                                              cluster_.invocation.end());
    return merged;
  }

  Result<pb::Summary> MergeUntilEnd(const MergedHeader& merged, PacketConsumer& consumer) {
    std::vector<NodeStream*> streams;
    streams.reserve(tracing_.size());
    for (NodeLink* link : tracing_) streams.push_back(&link->stream());
    LiveMerger merger(merged, streams, MergeOptionsOf(live_), consumer);
    // Users' scripts wait for the word "attached".
    Say("attached to " + traced_);
    for (;;) {
      for (NodeLink* link : tracing_) {
        for (const std::string& notice : link->TakeNotices())
          merger.AddNotice(link->name(), notice);
      }
      const uint64_t due_ns = merger.Advance(NowNs());
      PMUD_TRY(consumer.Flush());
      if (merger.has_ended()) return merger.Summary();
      const ViewNeeds needs = consumer.Attend();
      if (needs.wants_stop || stop_signals_ > 0 || merger.has_enough_samples()) Stop(merger);
      Poll(due_ns, needs);
    }
  }

  void TellOfLaterPods(TraceSink& sink) const {
    const Result<std::vector<std::string>> later = FindLaterPods(nodes_, cluster_, signals_);
    if (!later.ok()) {
      sink.OnNotice("pods that started during the trace may be missing: " + later.error().message);
    } else if (!later->empty()) {
      sink.OnNotice("these pods started during the trace, and are not in it: " + Several(*later));
    }
  }

  void Stop(LiveMerger& merger) {
    merger.NoteStop();
    for (NodeLink* link : tracing_) {
      link->Stop();
      if (stop_signals_ >= kMaxStopSignals) link->GiveUp("it had not ended at the third signal");
    }
  }

  const ClusterOptions& cluster_;
  const LiveOptions& live_;
  const Signals signals_;
  int stop_signals_ = 0;
  std::vector<Node> nodes_;
  std::deque<NodeLink> links_;  // There is one for each node.
  // The nodes whose traces began, and the others.
  std::vector<NodeLink*> tracing_;
  std::vector<pb::FailedHost> absent_;
  std::string traced_;  // Such as "3 pods on 2 nodes".
};

}  // namespace

Result<pb::Summary> RunClusterTrace(const ClusterOptions& cluster, const LiveOptions& live,
                                    const MakeConsumer& make_consumer) {
  AllowManyDescriptors();
  PMUD_ASSIGN(Signals signals, Signals::Catch({SIGINT, SIGTERM, SIGHUP}));
  return ClusterTrace(cluster, live, std::move(signals)).Run(make_consumer);
}

}  // namespace pmud
