// Turns frames back into samples. The frames may come from anywhere, so every id, length and size
// is checked, and no sample of a frame reaches the sink unless all of the frame is sound.
#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "common/result.h"
#include "common/trace/container.h"
#include "common/trace/model.h"

namespace pmud {

class TraceDecoder {
 public:
  explicit TraceDecoder(TraceSink& sink) : sink_(sink) {}

  Result<> Decode(std::string_view frame);

  bool has_header() const { return has_header_; }
  bool has_summary() const { return has_summary_; }
  uint32_t frames_read() const { return reader_.frames_read(); }

 private:
  // Entry 0 of each stands for unknown. Deques, because entries point to each other.
  struct Tables {
    std::deque<std::string> strings{1};
    std::deque<pb::Module> modules{1};
    std::deque<Frame> frames{1};
    std::deque<Stack> stacks{1};
    std::deque<Thread> threads{1};
    size_t bytes = 0;
  };

  Result<> TakeHeader(const pb::Header& header);
  Result<> Define(const pb::Definitions& definitions);
  Result<> DefineFrame(const pb::Frame& frame);
  Result<> DefineStack(const pb::Stack& stack);
  Result<> Check(const pb::Samples& samples) const;
  Result<> ReadValues(const pb::Samples& samples);
  void Deliver(const pb::Samples& samples);

  TraceSink& sink_;
  FrameReader reader_;
  pb::Batch batch_;
  Tables tables_;
  bool has_header_ = false;
  bool has_summary_ = false;
  bool has_stacks_ = false;
  bool has_returns_ = false;
  std::vector<std::vector<bool>> blob_fields_;  // by probe and field
  std::vector<Value> values_;                   // of the whole frame
  int counter_count_ = 0;
};

}  // namespace pmud
