// Wraps a trace's batches in packets, which are the same bytes on the socket and in a recording.
//
//   recording = preamble, packet, packet, ...
//   preamble  = magic, major version, minor version
//   packet    = marker, checksum, sequence number, two sizes, and a compressed pb::Batch
//
// A recording is only ever appended to, so a crash can cut it short but not spoil it. Each packet
// is compressed and checksummed by itself, so a reader either gets a batch exactly as it was
// written or learns that it is damaged. docs/recording-format.md has the layout.
#pragma once

#include <zstd.h>

#include <memory>
#include <string>
#include <string_view>

#include "common/result.h"
#include "proto/trace.pb.h"

namespace pmud {

// The high bit and the line ends reveal a transfer that has treated the file as text.
inline constexpr std::string_view kRecordingMagic = "\x89PMUD\r\n\x1a";
// Every packet starts with this, so that a reader can find the next one after damage.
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

// Returns the length of the whole packet that begins with `header`.
Result<size_t> PacketSize(std::string_view header);

// These three need a whole packet.
bool HasRightChecksum(std::string_view packet);
uint32_t SequenceOf(std::string_view packet);
void Renumber(std::string& packet, uint32_t sequence);

// Makes packets, and numbers them in sequence so that a reader notices when one is missing.
class PacketWriter {
 public:
  explicit PacketWriter(uint32_t first_sequence = 0) : sequence_(first_sequence) {}

  // Overwrites `packet`, reusing its memory.
  Result<> Write(const pb::Batch& batch, std::string& packet);
  // The same, for a batch that is already serialized. Columns of numbers compress about as well
  // with a quicker search, but text does not.
  enum class Content { kAnything, kMostlyNumbers };
  Result<> WriteSerialized(std::string_view content, Content kind, std::string& packet);

 private:
  uint32_t sequence_;
  std::string content_;
  // It never shrinks, since to grow it again would fill it with zeroes.
  std::string compressed_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

// Checks, decompresses and parses packets, which may come from an untrusted file.
class PacketReader {
 public:
  // Refuses a packet that would need too much memory, before allocating that memory.
  Result<> Read(std::string_view packet, pb::Batch& batch);

 private:
  size_t parsed_bytes_ = 0;
  std::string content_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace pmud
