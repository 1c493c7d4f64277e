// The bytes around a trace's batches, the same on the socket and in a file.
//
// A file is a preamble and then frames. It is only ever appended to. Each frame is compressed by
// itself and checksummed, so a reader either gets a batch as it was written or learns that it is
// damaged. docs/recording-format.md has the layout.
#pragma once

#include <zstd.h>

#include <memory>
#include <string>
#include <string_view>

#include "common/result.h"
#include "proto/trace.pb.h"

namespace pmud {

// The high bit and the line ends show up a transfer that treated the file as text.
inline constexpr std::string_view kRecordingMagic = "\x89PMUD\r\n\x1a";
inline constexpr size_t kPreambleBytes = 12;
inline constexpr size_t kFrameHeaderBytes = 20;

std::string MakePreamble();

// Refuses what is not a recording, and versions that this release cannot read.
Result<> CheckPreamble(std::string_view bytes);

// The length of the whole frame that begins with `header`.
Result<size_t> FrameSize(std::string_view header);

// Frames are numbered, so that a missing one is noticed.
class FrameWriter {
 public:
  explicit FrameWriter(uint32_t first_sequence = 0) : sequence_(first_sequence) {}

  // Replaces `frame`, and reuses its memory.
  Result<> Write(const pb::Batch& batch, std::string& frame);

 private:
  uint32_t sequence_;
  std::string content_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

class FrameReader {
 public:
  Result<> Read(std::string_view frame, pb::Batch& batch);

  uint32_t frames_read() const { return sequence_; }

 private:
  uint32_t sequence_ = 0;
  std::string content_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace pmud
