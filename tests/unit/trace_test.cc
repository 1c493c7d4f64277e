// Whatever is encoded decodes to the same, and whatever is damaged is refused.
#include <gtest/gtest.h>

#include "tests/unit/random_trace.h"

namespace pmud {
namespace {

TEST(Trace, DecodesToWhatWasEncodedAcrossResets) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Encoded encoded = EncodeRandom(seed, 500, 3000);
    Listener listener;
    TraceDecoder decoder(listener);
    for (const std::string& packet : encoded.packets) ASSERT_TRUE(decoder.Decode(packet).ok());
    ASSERT_EQ(listener.samples, encoded.samples) << "seed " << seed;
    EXPECT_GT(listener.resets, 3);
  }
}

std::string Text(std::span<const Value> values, const Call& call) {
  std::string text = fmt::format("{} {} {} {} {}", EndingName(call.ending), call.duration_ns,
                                 call.on_cpu_ns.value_or(kUnknownCount), call.traps, call.steps);
  text += fmt::format(" {} {}", call.age_ns.value_or(kUnknownCount),
                      call.tail_caller.value_or(UINT32_MAX));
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
    // The columns of these two begin in the middle of the packet.
    if (sample.call.was_in_progress() && random() % 3 > 0) sample.call.age_ns = random() % 1000;
    if (i > 100 && random() % 3 == 0) sample.call.tail_caller = random() % 2;
    expected.push_back(Text(sample.values, sample.call));
    encoder.Add(sample);
  }
  std::string packet;
  ASSERT_TRUE(encoder.TakePacket(packet).ok());
  CallListener listener;
  ASSERT_TRUE(TraceDecoder(listener).Decode(packet).ok());
  EXPECT_EQ(listener.samples, expected);
}

TEST(Trace, APacketHoldsAtMost8192Samples) {
  const Encoded encoded = EncodeRandom(1, 8193, TraceEncoder::kDefaultResetBytes);
  ASSERT_EQ(encoded.packets.size(), 2);
  Listener listener;
  ASSERT_TRUE(TraceDecoder(listener).Decode(encoded.packets[0]).ok());
  EXPECT_EQ(listener.samples.size(), 8192);
}

TEST(Trace, RefusesAPacketThatIsCutOrChangedAtAnyByte) {
  const std::string packet = EncodeRandom(2, 20, 1 << 20).packets.at(0);
  Listener listener;
  for (size_t at = 0; at < packet.size(); ++at) {
    std::string changed = packet;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    ASSERT_FALSE(TraceDecoder(listener).Decode(changed).ok()) << at;
    ASSERT_FALSE(TraceDecoder(listener).Decode(packet.substr(0, at)).ok()) << at;
  }
  EXPECT_TRUE(listener.samples.empty());
}

TEST(Trace, NoticesAMissingPacket) {
  const Encoded encoded = EncodeRandom(3, 500, 3000);
  Listener listener;
  TraceDecoder decoder(listener);
  ASSERT_TRUE(decoder.Decode(encoded.packets.at(0)).ok());
  EXPECT_FALSE(decoder.Decode(encoded.packets.at(2)).ok());
}

// The checksum is right here, so only the decoder's own checks stand before its tables.
TEST(Trace, DeliversAllOrNoneOfAPacketWithHostileContent) {
  pb::Batch batch;
  ASSERT_TRUE(PacketReader().Read(EncodeRandom(4, 20, 1 << 20).packets.at(0), batch).ok());
  const std::string content = batch.SerializeAsString();
  std::mt19937 random(4);
  int refused = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string changed = content;
    changed[random() % changed.size()] = static_cast<char>(random() % 128);
    std::string packet;
    if (!batch.ParseFromString(changed) || !PacketWriter().Write(batch, packet).ok()) continue;
    Listener listener;
    const bool ok = TraceDecoder(listener).Decode(packet).ok();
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
