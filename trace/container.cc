#include "trace/container.h"

#include <zlib.h>

#include <cstddef>
#include <cstring>

#include "common/bytes.h"
#include "common/limits.h"
#include "trace/parse_cost.h"

namespace pmud {
namespace {

constexpr uint16_t kMajorVersion = 1;
constexpr uint16_t kMinorVersion = 6;

constexpr int kCompressionLevel = 1;
constexpr size_t kMaxReusedBytes = size_t{1} << 20;

struct PacketHeader {
  uint32_t marker;
  uint32_t checksum;  // The CRC-32 of the rest of the packet.
  uint32_t sequence;
  uint32_t stored_bytes;   // The batch's size after compression.
  uint32_t content_bytes;  // Its size before compression.
};
static_assert(sizeof(PacketHeader) == kPacketHeaderBytes);

uint32_t Checksum(std::string_view packet) {
  packet.remove_prefix(offsetof(PacketHeader, sequence));
  return crc32_z(0, reinterpret_cast<const Bytef*>(packet.data()), packet.size());
}

// The quick search looks only for long matches, in a table that stays in the first cache.
void ChooseSearch(ZSTD_CCtx& zstd, PacketWriter::Content kind) {
  constexpr int kAsForTheLevel = 0;
  constexpr int kQuickMinMatchBytes = 7;
  constexpr int kQuickTableBits = 10;
  const bool is_quick = kind == PacketWriter::Content::kMostlyNumbers;
  ZSTD_CCtx_setParameter(&zstd, ZSTD_c_compressionLevel, kCompressionLevel);
  ZSTD_CCtx_setParameter(&zstd, ZSTD_c_minMatch, is_quick ? kQuickMinMatchBytes : kAsForTheLevel);
  ZSTD_CCtx_setParameter(&zstd, ZSTD_c_hashLog, is_quick ? kQuickTableBits : kAsForTheLevel);
}

}  // namespace

std::string MakePreamble() {
  std::string preamble(kRecordingMagic);
  AppendBytes(preamble, kMajorVersion);
  AppendBytes(preamble, kMinorVersion);
  return preamble;
}

Result<FormatVersion> CheckPreamble(std::string_view bytes) {
  if (bytes.size() < kPreambleBytes || !bytes.starts_with(kRecordingMagic)) {
    return Fail("not a pmud recording. Make one with: pmuclient record SPEC -o FILE");
  }
  const auto version = Load<FormatVersion>(&bytes[kRecordingMagic.size()]);
  if (version.major != kMajorVersion) {
    return Fail(
        "it has format version {}.{}, and this pmuclient reads version {}. Upgrade pmuclient.",
        version.major, version.minor, kMajorVersion);
  }
  return version;
}

Result<size_t> PacketSize(std::string_view header) {
  if (header.size() < kPacketHeaderBytes) return Fail("a packet is cut short");
  const auto fields = Load<PacketHeader>(header.data());
  if (!header.starts_with(kPacketMarker)) return Fail("a packet's marker is missing");
  if (fields.stored_bytes > kMaxPacketBytes || fields.content_bytes > kMaxPacketBytes) {
    return Fail("a packet claims more than the limit of {} bytes", kMaxPacketBytes);
  }
  return kPacketHeaderBytes + fields.stored_bytes;
}

bool HasRightChecksum(std::string_view packet) {
  return Load<PacketHeader>(packet.data()).checksum == Checksum(packet);
}

uint32_t SequenceOf(std::string_view packet) { return Load<PacketHeader>(packet.data()).sequence; }

void Renumber(std::string& packet, uint32_t sequence) {
  std::memcpy(&packet[offsetof(PacketHeader, sequence)], &sequence, sizeof sequence);
  const uint32_t checksum = Checksum(packet);
  std::memcpy(&packet[offsetof(PacketHeader, checksum)], &checksum, sizeof checksum);
}

Result<> PacketWriter::Write(const pb::Batch& batch, std::string& packet) {
  batch.SerializeToString(&content_);
  return WriteSerialized(content_, Content::kAnything, packet);
}

Result<> PacketWriter::WriteSerialized(std::string_view content, Content kind,
                                       std::string& packet) {
  const size_t room = ZSTD_compressBound(content.size());
  if (room > kMaxPacketBytes) {
    return Fail("a packet of {} bytes is over the limit of {}", content.size(), kMaxPacketBytes);
  }
  if (compressed_.size() < room) compressed_.resize(room);
  ChooseSearch(*zstd_, kind);
  const size_t stored =
      ZSTD_compress2(zstd_.get(), compressed_.data(), room, content.data(), content.size());
  if (ZSTD_isError(stored) != 0) return Fail("cannot compress: {}", ZSTD_getErrorName(stored));
  packet.resize(kPacketHeaderBytes);
  packet.append(compressed_.data(), stored);

  const PacketHeader header{.marker = Load<uint32_t>(kPacketMarker.data()),
                            .stored_bytes = static_cast<uint32_t>(stored),
                            .content_bytes = static_cast<uint32_t>(content.size())};
  std::memcpy(packet.data(), &header, sizeof header);
  Renumber(packet, sequence_);  // This also fills in the checksum.
  ++sequence_;
  return Ok{};
}

Result<> PacketReader::Read(std::string_view packet, pb::Batch& batch) {
  PMUD_ASSIGN(const size_t size, PacketSize(packet));
  if (packet.size() != size) return Fail("a packet is cut short");
  const auto header = Load<PacketHeader>(packet.data());
  if (!HasRightChecksum(packet)) return Fail("a packet's checksum is wrong");
  content_.resize(header.content_bytes);
  const size_t content_bytes =
      ZSTD_decompressDCtx(zstd_.get(), content_.data(), content_.size(),
                          packet.data() + kPacketHeaderBytes, header.stored_bytes);
  if (content_bytes != content_.size()) return Fail("a packet's content is malformed");
  PMUD_TRY(CheckParseCost(content_));
  // A protobuf message keeps the memory of each field for its next use. A series of packets that
  // are each large in a different field would add up, so the message is replaced now and then.
  parsed_bytes_ += content_.size();
  if (parsed_bytes_ > kMaxReusedBytes) {
    pb::Batch().Swap(&batch);
    parsed_bytes_ = content_.size();
  }
  // Clearing a batch would free its columns, and growing them again takes longer than the parsing.
  pb::Samples* columns = batch.release_samples();
  batch.Clear();
  batch.set_allocated_samples(columns);
  if (columns != nullptr) columns->Clear();
  if (!batch.MergeFromString(content_)) return Fail("a packet's content is malformed");
  return Ok{};
}

}  // namespace pmud
