// Makes up traces, and turns their samples into text that can be compared.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "trace/decoder.h"
#include "trace/encoder.h"

namespace pmud {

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

inline std::string Text(const Frame& frame) {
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
  std::vector<std::string> packets;
  std::vector<std::string> samples;
  std::vector<size_t> ends;  // For each packet, how many samples there are up to its end.
};

// With `times_rise`, sample i is at 10 * i, and each stands for one hit.
inline Encoded EncodeRandom(uint64_t seed, size_t count, size_t reset_bytes,
                            size_t most_per_packet = SIZE_MAX, bool times_rise = false) {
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
    SampleToEncode sample{times_rise ? 10 * i : random(),  below(2), below(3), below(3), below(300),
                          below(2) == 0 ? "\xff\x01" : "", random()};
    sample.count = below(50) == 0 && !times_rise ? random() : 1;
    std::array counters{kUnknownCount, kUnknownCount};
    counters[below(2)] = below(2) == 0 ? 0 : random() >> 1;
    sample.counters = counters;
    sample.frames = frames;
    sample.stack_end = static_cast<pb::StackEnd>(1 + below(2));
    encoded.samples.push_back(Text(sample, sample.pid, sample.tid, sample.comm, sample.stack_end));
    for (const uint32_t frame : frames) encoded.samples.back() += Text(source.Describe(frame));
    encoder.Add(sample);
    if (encoder.full() || i + 1 == count || (i + 1) % most_per_packet == 0) {
      encoded.ends.push_back(i + 1);
      EXPECT_TRUE(encoder.TakePacket(encoded.packets.emplace_back()).ok());
    }
  }
  return encoded;
}

}  // namespace pmud
