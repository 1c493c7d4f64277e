// However the packets of several nodes arrive, each sample is passed on once, and no node waits
// long for another.
#include "client/cluster/merging/live_merger.h"

#include <gmock/gmock.h>

#include "client/cluster/merging/node_clocks.h"
#include "client/cluster/merging/repacker.h"
#include "common/clock.h"
#include "tests/unit/random_trace.h"

namespace pmud {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Collector : PacketConsumer, Listener {
  Result<> Keep(std::string_view packet) override {
    kept.emplace_back(packet);
    return Ok{};
  }
  TraceSink& sink() override { return *this; }
  Result<> Flush() override { return Ok{}; }
  void Tick(const pb::Tick& /*tick*/) override { samples_at_ticks.push_back(samples.size()); }
  void OnNotice(std::string_view notice) override { notices.emplace_back(notice); }
  void OnSample(const Sample& sample) override {
    Listener::OnSample(sample);
    times.push_back(sample.time_ns);
    by_host[std::string(sample.thread->host)].push_back(samples.back());
  }

  std::vector<std::string> kept;
  std::vector<size_t> samples_at_ticks;
  std::vector<std::string> notices;
  std::vector<uint64_t> times;
  std::map<std::string, std::vector<std::string>> by_host;
};

// Each node has a trace with many resets, of which only the first packet has come.
struct FakeNodes {
  FakeNodes(size_t count, uint64_t seed, size_t samples) : streams(count), sent(count) {
    std::vector<pb::Header> headers(count);
    std::vector<NamedHeader> named;
    for (size_t node = 0; node < count; ++node) {
      Encoded& trace = traces.emplace_back(EncodeRandom(seed + node, samples, 4200, 4, true));
      pb::Batch last;
      last.mutable_summary()->set_hits(samples);
      last.mutable_summary()->set_samples(samples);
      PacketWriter writer(trace.packets.size());
      EXPECT_TRUE(writer.Write(last, trace.packets.emplace_back()).ok());
      Send(node, 0);
      headers[node] = *streams[node].header();
      headers[node].mutable_origin()->set_host(std::to_string(node));
      named.push_back({"", &headers[node]});
      pointers.push_back(&streams[node]);
    }
    merged = MergeNamedHeaders(named);
  }

  void Send(size_t node, uint64_t now_ns) {
    if (sent[node] == traces[node].packets.size()) return;
    pb::Reply reply;
    reply.set_frame(traces[node].packets[sent[node]++]);
    streams[node].Add(reply, now_ns);
  }

  void SendTick(size_t node, uint64_t time_ns, uint64_t now_ns) {
    pb::Reply reply;
    reply.mutable_tick()->set_time_ns(time_ns);
    streams[node].Add(reply, now_ns);
  }

  // Sends the rest in a random order, with `step_ns` between two packets.
  void Run(LiveMerger& merger, uint64_t seed, uint64_t step_ns) {
    std::mt19937_64 random(seed);
    merger.NoteStop();
    for (uint64_t now_ns = 0; !merger.has_ended(); now_ns += step_ns) {
      Send(random() % streams.size(), now_ns);
      merger.Advance(now_ns);
    }
  }

  std::vector<Encoded> traces;
  std::deque<NodeStream> streams;
  std::vector<NodeStream*> pointers;
  std::vector<size_t> sent;
  MergedHeader merged;
};

TEST(LiveMerging, KeepsEverySampleAndSortsThoseThatComeInTime) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const bool is_in_time = seed % 2 == 0;
    FakeNodes nodes(5, seed, 100);
    Collector shown;
    LiveMerger merger(nodes.merged, nodes.pointers, {}, shown);
    nodes.Run(merger, seed, is_in_time ? 1 : 100 * kNsPerMs);
    for (size_t node = 0; node < 5; ++node)
      EXPECT_EQ(shown.by_host[std::to_string(node)], nodes.traces[node].samples) << seed;
    if (is_in_time) {
      EXPECT_TRUE(std::ranges::is_sorted(shown.times)) << seed;
    }
    EXPECT_EQ(merger.Summary().hits(), 500);
    EXPECT_EQ(nodes.merged.header.probes_size(), 2);
  }
}

TEST(LiveMerging, IsRecordedWithoutAChange) {
  FakeNodes nodes(5, 1, 200);
  auto recorder = std::make_unique<Collector>();
  const Collector& live = *recorder;
  const std::unique_ptr<PacketConsumer> repacker = MakeRepacker(std::move(recorder));
  repacker->sink().OnHeader(nodes.merged.header);
  LiveMerger merger(nodes.merged, nodes.pointers, {}, *repacker);
  nodes.Run(merger, 1, kNsPerMs);
  repacker->sink().OnSummary(merger.Summary());

  Collector replayed;
  TraceDecoder decoder(replayed);
  for (const std::string& packet : live.kept) ASSERT_TRUE(decoder.Decode(packet).ok());
  EXPECT_TRUE(decoder.has_summary());
  EXPECT_EQ(replayed.samples.size(), 1000);
  EXPECT_EQ(replayed.samples, live.samples);
  EXPECT_EQ(replayed.by_host, live.by_host);
}

TEST(LiveMerging, AFullQueueWaitsForNoSilentNode) {
  FakeNodes nodes(2, 1, 8000);
  Collector shown;
  LiveMerger merger(nodes.merged, nodes.pointers, {}, shown);
  while (nodes.sent[0] < nodes.traces[0].packets.size()) {
    nodes.Send(0, 0);
    merger.Advance(0);
    ASSERT_FALSE(nodes.streams[0].is_full());
  }
  EXPECT_GT(shown.by_host["0"].size(), 100);
  EXPECT_LT(shown.by_host["0"].size(), 8000);
  merger.Advance(merger.Advance(0));
  EXPECT_EQ(shown.by_host["0"].size(), 8000);
}

TEST(LiveMerging, ATickWaitsForEveryNodeButNotForLong) {
  FakeNodes nodes(2, 1, 100);
  Collector shown;
  LiveMerger merger(nodes.merged, nodes.pointers,
                    {.keeps_order = false, .interval_ns = kNsPerSecond}, shown);
  // What follows a node's tick belongs to the next interval.
  nodes.SendTick(0, kNsPerSecond, 0);
  nodes.Send(0, 0);
  merger.Advance(0);
  nodes.Send(1, 0);
  nodes.SendTick(1, kNsPerSecond, 0);
  merger.Advance(0);
  EXPECT_THAT(shown.samples_at_ticks, ElementsAre(12));

  nodes.SendTick(0, 2 * kNsPerSecond, 0);
  const uint64_t due_ns = merger.Advance(0);
  EXPECT_EQ(due_ns, 1500 * kNsPerMs);
  merger.Advance(due_ns);
  nodes.SendTick(1, 2 * kNsPerSecond, due_ns);
  merger.Advance(due_ns);
  EXPECT_THAT(shown.samples_at_ticks, ElementsAre(12, 16));
  EXPECT_THAT(shown.notices, ElementsAre(HasSubstr("1: its totals came late")));
}

TEST(LiveMerging, ADamagedPacketFailsOnlyItsNode) {
  FakeNodes nodes(2, 1, 100);
  nodes.traces[1].packets[2].back() ^= 1;
  Collector shown;
  LiveMerger merger(nodes.merged, nodes.pointers, {}, shown);
  nodes.Run(merger, 1, 1);
  const pb::Summary summary = merger.Summary();
  EXPECT_EQ(summary.hits(), 108);
  EXPECT_EQ(shown.samples.size(), 108);
  ASSERT_EQ(summary.failed_hosts_size(), 1);
  EXPECT_EQ(summary.failed_hosts(0).host(), "1");
  EXPECT_THAT(summary.failed_hosts(0).reason(), HasSubstr("checksum"));
}

TEST(NodeClocks, AreCorrectedOnlyIfTheyAreCertainlyWrong) {
  constexpr int64_t kMs = kNsPerMs;
  // This machine's clock is the wrong one.
  EXPECT_THAT(ClockErrors({{9000 * kMs, kMs}, {9010 * kMs, kMs}}), ElementsAre(0, 0));
  EXPECT_THAT(ClockErrors({{9000 * kMs, kMs}}), ElementsAre(0));
  EXPECT_THAT(ClockErrors({{0, kMs}, {-9000 * kMs, kMs}}), ElementsAre(0, -9000 * kMs));
  EXPECT_THAT(ClockErrors({{0, kMs}, {0, kMs}, {700 * kMs, kMs}}), ElementsAre(0, 0, 700 * kMs));
  // A slow answer proves nothing.
  EXPECT_THAT(ClockErrors({{0, kMs}, {0, kMs}, {700 * kMs, 700 * kMs}}), ElementsAre(0, 0, 0));
}

}  // namespace
}  // namespace pmud
