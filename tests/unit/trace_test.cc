// Whatever is encoded decodes to the same, and whatever is damaged is refused.
#include <gtest/gtest.h>

#include <random>

#include "common/trace/decoder.h"
#include "common/trace/encoder.h"

namespace pmud {
namespace {

class NumberedFrames : public FrameSource {
 public:
  Frame Describe(uint32_t number) const override {
    name_ = fmt::format("function {}", number);
    return {number % 3 == 0 ? "" : "/lib/a",        "", number * 16ULL, false, number,
            {{"inlined", "a.h", 1}, {name_, "", 0}}};
  }

 private:
  mutable std::string name_;
};

std::string Text(const Frame& frame) {
  std::string text = fmt::format("[{} {} {}", frame.module, frame.address, frame.offset);
  for (const Location& at : frame.locations)
    text += fmt::format(" {}@{}:{}", at.function, at.file, at.line);
  return text + "]";
}

// Both kinds of sample have these fields.
template <typename AnySample>
std::string Text(const AnySample& sample, uint32_t pid, uint32_t tid, std::string_view comm,
                 int end) {
  const auto counter = [&](int i) {
    return std::optional<uint64_t>(sample.counters[i]).value_or(kUnknownCount);
  };
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {}", sample.time_ns, sample.probe, sample.cpu,
                     sample.address, sample.count, counter(0), counter(1), pid, tid, comm, end);
}

struct Listener : TraceSink {
  void OnHeader(const pb::Header& /*header*/) override {}
  void OnNotice(std::string_view /*notice*/) override {}
  void OnSummary(const pb::Summary& /*summary*/) override {}
  void OnReset() override { ++resets; }
  void OnSample(const Sample& sample) override {
    const Thread& thread = *sample.thread;
    samples.push_back(Text(sample, thread.pid, thread.tid, thread.comm, sample.stack->end));
    for (const Frame* frame : sample.stack->frames) samples.back() += Text(*frame);
  }

  std::vector<std::string> samples;
  int resets = 0;
};

struct Encoded {
  std::vector<std::string> frames;
  std::vector<std::string> samples;
};

Encoded EncodeRandom(uint64_t seed, size_t count, size_t reset_bytes) {
  std::mt19937_64 random(seed);
  const auto below = [&](uint32_t end) { return static_cast<uint32_t>(random() % end); };
  pb::Header header;
  header.set_max_stack(8);
  for (const char* name : {"a", "b"}) {
    header.add_probes();
    header.add_counters(name);
  }
  const NumberedFrames source;
  TraceEncoder encoder(header, source, reset_bytes);
  Encoded encoded;
  for (size_t i = 0; i < count; ++i) {
    std::vector<uint32_t> frames(below(4));
    for (uint32_t& frame : frames) frame = below(12);
    SampleToEncode sample{random(), below(2),   below(3),
                          below(3), below(300), below(2) == 0 ? "\xff\x01" : "",
                          random()};
    sample.count = below(50) == 0 ? random() : 1;
    std::array counters{kUnknownCount, kUnknownCount};
    counters[below(2)] = below(2) == 0 ? 0 : random() >> 1;
    sample.counters = counters;
    sample.frames = frames;
    sample.stack_end = static_cast<pb::StackEnd>(1 + below(2));
    encoded.samples.push_back(Text(sample, sample.pid, sample.tid, sample.comm, sample.stack_end));
    for (const uint32_t frame : frames) encoded.samples.back() += Text(source.Describe(frame));
    encoder.Add(sample);
    if (encoder.full() || i + 1 == count) {
      EXPECT_TRUE(encoder.TakeFrame(encoded.frames.emplace_back()).ok());
    }
  }
  return encoded;
}

TEST(Trace, DecodesToWhatWasEncodedAcrossResets) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Encoded encoded = EncodeRandom(seed, 500, 3000);
    Listener listener;
    TraceDecoder decoder(listener);
    for (const std::string& frame : encoded.frames) ASSERT_TRUE(decoder.Decode(frame).ok());
    ASSERT_EQ(listener.samples, encoded.samples) << "seed " << seed;
    EXPECT_GT(listener.resets, 3);
  }
}

std::string Text(std::span<const Value> values, const Call& call) {
  std::string text = fmt::format("{} {} {} {} {}", EndingName(call.ending), call.duration_ns,
                                 call.on_cpu_ns.value_or(kUnknownCount), call.traps, call.steps);
  for (const Value& value : values)
    text += fmt::format(" [{} {} {}]", pb::ValueState_Name(value.state), value.number, value.blob);
  return text;
}

TEST(Trace, KeepsValuesAndCalls) {
  struct CallListener : Listener {
    void OnSample(const Sample& sample) override {
      samples.push_back(Text(sample.values, sample.call));
    }
  };
  pb::Header header;
  header.mutable_returns();
  header.add_probes();
  pb::Probe& probe = *header.add_probes();
  probe.add_fields()->set_bytes(8);
  probe.add_fields()->set_kind(pb::Field::KIND_STRING);
  const NumberedFrames source;
  TraceEncoder encoder(header, source);

  std::mt19937_64 random(5);
  std::vector<std::string> expected;
  for (int i = 0; i < 1000; ++i) {
    const std::string text(random() % 40, static_cast<char>(random()));
    std::array<Value, 2> values{{{pb::VALUE_KNOWN, random(), ""}, {pb::VALUE_CUT, 0, text}}};
    if (random() % 3 == 0) values.at(random() % 2) = {pb::VALUE_UNREADABLE};
    SampleToEncode sample;
    sample.probe = random() % 2;
    if (sample.probe == 1) sample.values = values;
    sample.call.ending = static_cast<pb::Ending>(random() % pb::Ending_ARRAYSIZE);
    if (sample.call.has_returned())
      sample.call = {pb::ENDING_RETURN, random(), random() % 3, random() % 9, random() % 9};
    expected.push_back(Text(sample.values, sample.call));
    encoder.Add(sample);
  }
  std::string frame;
  ASSERT_TRUE(encoder.TakeFrame(frame).ok());
  CallListener listener;
  ASSERT_TRUE(TraceDecoder(listener).Decode(frame).ok());
  EXPECT_EQ(listener.samples, expected);
}

TEST(Trace, AFrameHoldsAtMost8192Samples) {
  const Encoded encoded = EncodeRandom(1, 8193, TraceEncoder::kDefaultResetBytes);
  ASSERT_EQ(encoded.frames.size(), 2);
  Listener listener;
  ASSERT_TRUE(TraceDecoder(listener).Decode(encoded.frames[0]).ok());
  EXPECT_EQ(listener.samples.size(), 8192);
}

TEST(Trace, RefusesAFrameThatIsCutOrChangedAtAnyByte) {
  const std::string frame = EncodeRandom(2, 20, 1 << 20).frames.at(0);
  Listener listener;
  for (size_t at = 0; at < frame.size(); ++at) {
    std::string changed = frame;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    ASSERT_FALSE(TraceDecoder(listener).Decode(changed).ok()) << at;
    ASSERT_FALSE(TraceDecoder(listener).Decode(frame.substr(0, at)).ok()) << at;
  }
  EXPECT_TRUE(listener.samples.empty());
}

TEST(Trace, NoticesAMissingFrame) {
  const Encoded encoded = EncodeRandom(3, 500, 3000);
  Listener listener;
  TraceDecoder decoder(listener);
  ASSERT_TRUE(decoder.Decode(encoded.frames.at(0)).ok());
  EXPECT_FALSE(decoder.Decode(encoded.frames.at(2)).ok());
}

// The checksum is right here, so only the decoder's own checks stand before its tables.
TEST(Trace, DeliversAllOrNoneOfAFrameWithHostileContent) {
  pb::Batch batch;
  ASSERT_TRUE(FrameReader().Read(EncodeRandom(4, 20, 1 << 20).frames.at(0), batch).ok());
  const std::string content = batch.SerializeAsString();
  std::mt19937 random(4);
  int refused = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string changed = content;
    changed[random() % changed.size()] = static_cast<char>(random() % 128);
    std::string frame;
    if (!batch.ParseFromString(changed) || !FrameWriter().Write(batch, frame).ok()) continue;
    Listener listener;
    const bool ok = TraceDecoder(listener).Decode(frame).ok();
    ASSERT_EQ(listener.samples.size(), ok ? batch.samples().time_delta_ns_size() : 0);
    if (!ok) ++refused;
  }
  EXPECT_GT(refused, 100);
}

TEST(Trace, NamesAFormatVersionThatItCannotRead) {
  std::string preamble = MakePreamble();
  EXPECT_TRUE(CheckPreamble(preamble).ok());
  preamble[10] = 9;  // a later minor version only adds
  EXPECT_TRUE(CheckPreamble(preamble).ok());
  preamble[8] = 2;
  EXPECT_NE(CheckPreamble(preamble).error().message.find("format version 2"), std::string::npos);
}

}  // namespace
}  // namespace pmud
