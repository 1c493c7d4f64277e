#include "common/trace/container.h"

#include <zlib.h>

#include "common/bytes.h"
#include "common/limits.h"

namespace pmud {
namespace {

constexpr uint16_t kMajorVersion = 1;
constexpr uint16_t kMinorVersion = 1;

constexpr uint32_t kFrameMarker = 0x46'4d'50'f7;  // "\xf7PMF"
constexpr int kCompressionLevel = 1;

struct FrameHeader {
  uint32_t marker;
  uint32_t checksum;  // of all that follows it
  uint32_t sequence;
  uint32_t stored_bytes;
  uint32_t content_bytes;
};
static_assert(sizeof(FrameHeader) == kFrameHeaderBytes);

uint32_t Checksum(std::string_view frame) {
  frame.remove_prefix(offsetof(FrameHeader, sequence));
  return crc32_z(0, reinterpret_cast<const Bytef*>(frame.data()), frame.size());
}

}  // namespace

std::string MakePreamble() {
  std::string preamble(kRecordingMagic);
  AppendBytes(preamble, kMajorVersion);
  AppendBytes(preamble, kMinorVersion);
  return preamble;
}

Result<> CheckPreamble(std::string_view bytes) {
  if (bytes.size() < kPreambleBytes || !bytes.starts_with(kRecordingMagic)) {
    return Fail("not a pmud recording. Make one with: pmuclient record SPEC -o FILE");
  }
  if (const auto major = Load<uint16_t>(&bytes[kRecordingMagic.size()]); major != kMajorVersion) {
    return Fail("it has format version {}, and this pmuclient reads version {}. Upgrade pmuclient.",
                major, kMajorVersion);
  }
  return Ok{};
}

Result<size_t> FrameSize(std::string_view header) {
  if (header.size() < kFrameHeaderBytes) return Fail("a frame is cut short");
  const auto fields = Load<FrameHeader>(header.data());
  if (fields.marker != kFrameMarker) return Fail("a frame's marker is missing");
  if (fields.stored_bytes > kMaxFrameBytes || fields.content_bytes > kMaxFrameBytes) {
    return Fail("a frame claims more than the limit of {} bytes", kMaxFrameBytes);
  }
  return kFrameHeaderBytes + fields.stored_bytes;
}

Result<> FrameWriter::Write(const pb::Batch& batch, std::string& frame) {
  batch.SerializeToString(&content_);
  const size_t room = ZSTD_compressBound(content_.size());
  if (room > kMaxFrameBytes) {
    return Fail("a frame of {} bytes is over the limit of {}", content_.size(), kMaxFrameBytes);
  }
  frame.resize(kFrameHeaderBytes + room);
  const size_t stored = ZSTD_compressCCtx(zstd_.get(), &frame[kFrameHeaderBytes], room,
                                          content_.data(), content_.size(), kCompressionLevel);
  if (ZSTD_isError(stored) != 0) return Fail("cannot compress: {}", ZSTD_getErrorName(stored));
  frame.resize(kFrameHeaderBytes + stored);

  FrameHeader header{kFrameMarker, 0, sequence_++, static_cast<uint32_t>(stored),
                     static_cast<uint32_t>(content_.size())};
  std::memcpy(frame.data(), &header, sizeof header);
  header.checksum = Checksum(frame);
  std::memcpy(frame.data(), &header, sizeof header);
  return Ok{};
}

Result<> FrameReader::Read(std::string_view frame, pb::Batch& batch) {
  PMUD_ASSIGN(const size_t size, FrameSize(frame));
  if (frame.size() != size) return Fail("a frame is cut short");
  const auto header = Load<FrameHeader>(frame.data());
  if (header.checksum != Checksum(frame)) return Fail("a frame's checksum is wrong");
  if (header.sequence != sequence_) {
    return Fail("frame {} stands where frame {} should", header.sequence, sequence_);
  }
  content_.resize(header.content_bytes);
  const size_t content_bytes =
      ZSTD_decompressDCtx(zstd_.get(), content_.data(), content_.size(),
                          frame.data() + kFrameHeaderBytes, header.stored_bytes);
  if (content_bytes != content_.size() || !batch.ParseFromString(content_)) {
    return Fail("a frame's content is malformed");
  }
  ++sequence_;
  return Ok{};
}

}  // namespace pmud
