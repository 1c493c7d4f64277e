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
inline constexpr std::string_view kPacketMarker = "\xf7PMF";
inline constexpr size_t kPreambleBytes = 12;
inline constexpr size_t kPacketHeaderBytes = 20;

std::string MakePreamble();

struct FormatVersion {
  uint16_t major = 0;
  uint16_t minor = 0;
};

// Refuses what is not a recording, and versions that this release cannot read.
Result<FormatVersion> CheckPreamble(std::string_view bytes);

// The length of the whole frame that begins with `header`.
Result<size_t> PacketSize(std::string_view header);

// These take a whole frame.
bool HasRightChecksum(std::string_view frame);
uint32_t SequenceOf(std::string_view frame);
void Renumber(std::string& frame, uint32_t sequence);

// Frames are numbered, so that a missing one is noticed.
class PacketWriter {
 public:
  explicit PacketWriter(uint32_t first_sequence = 0) : sequence_(first_sequence) {}

  // Replaces `frame`, and reuses its memory.
  Result<> Write(const pb::Batch& batch, std::string& frame);

 private:
  uint32_t sequence_;
  std::string content_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

class PacketReader {
 public:
  // Refuses a frame that would take too much memory, before it has taken it.
  Result<> Read(std::string_view frame, pb::Batch& batch);

 private:
  size_t parsed_bytes_ = 0;
  std::string content_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace pmud
