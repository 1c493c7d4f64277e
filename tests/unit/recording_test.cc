// However a recording is cut or changed, it gives only samples that were in it, and all that it
// can.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "client/replay/reading/player.h"
#include "tests/unit/random_trace.h"
#include "trace/windows/packet_window.h"

namespace pmud {
namespace {

using ::testing::HasSubstr;

constexpr size_t kSamples = 90;

struct Read : Listener {
  explicit Read(const std::string& bytes) {
    const Fd file(memfd_create("recording", 0));
    EXPECT_TRUE(WriteAll(file.get(), bytes).ok());
    const auto opened = Recording::Open(PathToDescriptor(file.get()));
    if (!opened.ok()) {
      refusal = opened.error().message;
      return;
    }
    Recording& recording = **opened;
    if (recording.header()) {
      EXPECT_TRUE(Play({&recording}, MergeHeaders({&recording}), *this, [] { return Ok{}; }).ok());
    }
    summary = recording.summary();
    for (const std::string& line : recording.DamageReport()) damage += line;
  }

  std::string refusal;
  std::string damage;
  std::optional<pb::Summary> summary;
};

// Several epochs of several packets each.
struct Made : Encoded {
  explicit Made(uint64_t seed) : Encoded(EncodeRandom(seed, kSamples, 4200, 4, true)) {
    pb::Batch last;
    last.mutable_summary()->set_hits(kSamples);
    last.mutable_summary()->set_samples(kSamples);
    EXPECT_TRUE(PacketWriter(packets.size()).Write(last, packets.emplace_back()).ok());
    ends.push_back(kSamples);
    for (const std::string& packet : packets) {
      starts.push_back(bytes.size());
      bytes += packet;
      EXPECT_TRUE(PacketReader().Read(packet, batches.emplace_back()).ok());
    }
  }

  size_t PacketAt(size_t byte) const {
    return std::ranges::upper_bound(starts, byte) - starts.begin() - 1;
  }
  size_t SamplesBefore(size_t packet) const { return packet == 0 ? 0 : ends[packet - 1]; }
  std::vector<std::string> Between(size_t first, size_t end) const {
    return {samples.begin() + first, samples.begin() + end};
  }

  std::string bytes = MakePreamble();
  std::vector<size_t> starts;
  std::vector<pb::Batch> batches;
};

void ExpectNothingMadeUp(const Read& read, const Made& made) {
  auto next = made.samples.begin();
  for (const std::string& sample : read.samples) {
    next = std::find(next, made.samples.end(), sample);
    ASSERT_NE(next++, made.samples.end()) << sample;
  }
  if (!read.summary) return;
  ASSERT_EQ(read.summary->samples(), read.samples.size());
  ASSERT_EQ(read.summary->lost(), kSamples - read.samples.size());
}

TEST(Recording, CutAtAnyByteGivesEveryWholePacketAndNamesTheByte) {
  const Made made(1);
  EXPECT_EQ(Read(made.bytes).samples, made.samples);
  EXPECT_EQ(Read(made.bytes).damage, "");
  for (size_t size = 1; size < made.bytes.size(); ++size) {
    const Read read(made.bytes.substr(0, size));
    const bool has_preamble = size >= kPreambleBytes;
    const size_t packet = has_preamble ? made.PacketAt(size) : 0;
    ASSERT_EQ(read.samples, made.Between(0, made.SamplesBefore(packet))) << size;
    ASSERT_THAT(read.damage,
                HasSubstr(fmt::format("at byte {}:", has_preamble ? made.starts[packet] : 0)));
    ASSERT_FALSE(read.summary);
  }
}

TEST(Recording, ChangedAtAnyByteLosesAtMostTheRestOfAnEpoch) {
  const Made made(2);
  ASSERT_GT(made.batches[made.batches.size() - 2].epoch(), 3);
  size_t bridged = 0;
  for (size_t at = kPreambleBytes; at < made.bytes.size(); ++at) {
    std::string bytes = made.bytes;
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << at % 8));
    const Read read(bytes);
    const size_t packet = made.PacketAt(at);
    ASSERT_THAT(read.damage, HasSubstr(fmt::format("at byte {}:", made.starts[packet])));
    ASSERT_NO_FATAL_FAILURE(ExpectNothingMadeUp(read, made)) << at;

    size_t healed = packet + 1;
    while (healed < made.packets.size() && !made.batches[healed].reset()) ++healed;
    const auto before = static_cast<ptrdiff_t>(made.SamplesBefore(packet));
    const auto after = static_cast<ptrdiff_t>(kSamples - made.SamplesBefore(healed));
    ASSERT_GE(read.samples.size(), before + after) << at;
    ASSERT_TRUE(
        std::equal(made.samples.begin(), made.samples.begin() + before, read.samples.begin()));
    ASSERT_TRUE(
        std::equal(made.samples.end() - after, made.samples.end(), read.samples.end() - after));
    bridged += read.samples.size() - before - after;
  }
  EXPECT_GT(bridged, 0) << "samples that need nothing of the lost packet are kept";
}

TEST(Recording, WithAChangedMagicIsStillRead) {
  const Made made(3);
  const Read read("\n" + made.bytes.substr(1));
  EXPECT_EQ(read.samples, made.samples);
  EXPECT_THAT(read.damage, HasSubstr("at byte 0:"));
}

TEST(Recording, WithPartsLostMovedOrRepeatedMakesNothingUp) {
  for (uint64_t seed = 0; seed < 600; ++seed) {
    Made made(seed % 20);
    std::mt19937_64 random(seed);
    std::string bytes = made.bytes;
    // As in formats before 1.2.
    if (seed % 3 == 0) {
      bytes = MakePreamble();
      PacketWriter writer;
      for (pb::Batch& batch : made.batches) {
        batch.clear_epoch();
        batch.clear_header_copy();
        ASSERT_TRUE(writer.Write(batch, made.packets[0]).ok());
        bytes += made.packets[0];
      }
    }
    for (uint64_t left = 1 + random() % 3; left > 0; --left) {
      const size_t at = kPreambleBytes + random() % (bytes.size() - kPreambleBytes);
      const std::string other = bytes.substr(random() % bytes.size(), random() % 900);
      bytes.replace(at, random() % 900,
                    random() % 2 == 0 ? other : std::string(other.size(), '\0'));
    }
    const Read read(bytes);
    ASSERT_NO_FATAL_FAILURE(ExpectNothingMadeUp(read, made)) << seed;
    ASSERT_TRUE(read.samples == made.samples || !read.damage.empty()) << seed;
  }
}

TEST(PacketWindow, WritesExactlyTheSamplesFromAnyTimeOn) {
  const Made made(4);
  for (size_t first = 0; first <= kSamples; ++first) {
    PacketWindow window(made.batches[0].header(), SIZE_MAX);
    for (const std::string& packet : made.packets) {
      ASSERT_TRUE(window.Add(packet, 0).ok());
      window.KeepFrom(10 * first);
    }
    std::string recording;
    const auto append = [&recording](std::string_view bytes) -> Result<> {
      recording += bytes;
      return Ok{};
    };
    ASSERT_TRUE(window.Write(10 * first, &made.batches.back().summary(), append).ok());
    const Read read(recording);
    ASSERT_EQ(read.damage, "");
    ASSERT_EQ(read.samples, made.Between(first, kSamples));
    ASSERT_EQ(read.summary->skipped(), first);
  }
}

TEST(PacketWindow, LeavesEachCallItsOwnGoroutineAndItsOwnWhy) {
  pb::Batch batch;
  batch.mutable_header()->add_probes();
  pb::Samples& samples = *batch.mutable_samples();
  // The calls are at 10, 20, 30 and 40, and the third has no Why.
  for (uint32_t call = 0; call < 4; ++call) {
    samples.add_time_delta_ns(10);
    samples.add_probe(0);
    samples.add_goroutine(100 + call);
    if (call == 2) continue;
    pb::Why& why = *samples.add_whys();
    why.set_index(call);
    why.set_runnable_ns(100 + call);
  }
  std::string packet;
  ASSERT_TRUE(PacketWriter().Write(batch, packet).ok());
  PacketWindow window(batch.header(), SIZE_MAX);
  ASSERT_TRUE(window.Add(packet, 0).ok());

  const auto keep_last = [&packet](std::string_view bytes) -> Result<> {
    packet = bytes;
    return Ok{};
  };
  ASSERT_TRUE(window.Write(20, nullptr, keep_last).ok());
  pb::Batch trimmed;
  ASSERT_TRUE(PacketReader().Read(packet, trimmed).ok());
  EXPECT_THAT(trimmed.samples().goroutine(), testing::ElementsAre(101, 102, 103));
  std::vector<std::pair<uint32_t, uint64_t>> whys;
  for (const pb::Why& why : trimmed.samples().whys())
    whys.emplace_back(why.index(), why.runnable_ns());
  EXPECT_THAT(whys, testing::ElementsAre(testing::Pair(0, 101), testing::Pair(2, 103)));
}

}  // namespace
}  // namespace pmud
