#include "trace/packet_scanner.h"

#include "common/limits.h"
#include "common/os/fd.h"

namespace pmud {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10;

// In a crafted file of overlapping false packets, each byte would be checksummed again and again.
// So the scanner gives up when that work is out of proportion to its progress.
constexpr uint64_t kFreeWastedBytes = 4 * kMaxPacketBytes;
constexpr uint64_t kWastePerByte = 8;

}  // namespace

std::string_view PacketScanner::Peek(size_t bytes) {
  while (buffer_.size() - start_ < bytes && !has_ended_) {
    if (start_ > buffer_.size() / 2) {
      buffer_.erase(0, start_);
      start_ = 0;
    }
    const size_t filled = buffer_.size();
    buffer_.resize(filled + kReadBytes);
    const Result<size_t> count = ReadSome(fd_, &buffer_[filled], kReadBytes);
    if (!count.ok()) read_error_ = count.error();
    has_ended_ = !count.ok() || *count == 0;
    buffer_.resize(filled + (has_ended_ ? 0 : *count));
  }
  return std::string_view(buffer_).substr(start_, bytes);
}

void PacketScanner::Advance(size_t bytes) {
  start_ += bytes;
  offset_ += bytes;
}

Result<std::optional<FormatVersion>> PacketScanner::ReadPreamble() {
  const std::string_view bytes = Peek(kPreambleBytes + kPacketMarker.size());
  if (read_error_) return *read_error_;
  if (bytes.empty()) return Fail("it is empty, so not a pmud recording");
  const bool is_cut = bytes.size() < kPreambleBytes &&
                      kRecordingMagic.starts_with(bytes.substr(0, kRecordingMagic.size()));
  const bool is_changed = bytes.size() > kPreambleBytes && !bytes.starts_with(kRecordingMagic) &&
                          bytes.substr(kPreambleBytes) == kPacketMarker;
  if (is_cut || is_changed) return std::optional<FormatVersion>();
  PMUD_ASSIGN(const FormatVersion version, CheckPreamble(bytes));
  Advance(kPreambleBytes);
  return std::optional(version);
}

Result<std::string_view> PacketScanner::PeekPacket() {
  // ReadPreamble stays at offset 0 if the preamble is damaged.
  if (offset_ == 0) return Fail("its preamble is cut or changed");
  PMUD_ASSIGN(const size_t size, PacketSize(Peek(kPacketHeaderBytes)));
  const std::string_view packet = Peek(size);
  if (packet.size() < size) return read_error_.value_or(Fail("a packet is cut short"));
  if (HasRightChecksum(packet)) return packet;
  wasted_bytes_ += size;
  return Fail("a packet's checksum is wrong");
}

void PacketScanner::AdvanceToMarker() {
  Advance(1);
  for (;;) {
    const bool is_last = Peek(kPacketMarker.size()).size() < kPacketMarker.size();
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    if (is_last) return Advance(rest.size());
    if (const size_t at = rest.find(kPacketMarker); at != std::string_view::npos)
      return Advance(at);
    // The last few bytes may be the start of a marker.
    Advance(rest.size() - (kPacketMarker.size() - 1));
  }
}

bool PacketScanner::HasWastedTooMuch() const {
  return wasted_bytes_ > kFreeWastedBytes + kWastePerByte * offset_;
}

PacketScanner::Found PacketScanner::Next() {
  Found found;
  while (!Peek(1).empty() && !HasWastedTooMuch()) {
    const Result<std::string_view> packet = PeekPacket();
    if (packet.ok()) {
      found.packet = *packet;
      break;
    }
    if (!found.damage) found.damage = {offset_, packet.error().message};
    AdvanceToMarker();
  }
  if (found.packet.empty() && !found.damage && read_error_)
    found.damage = {offset_, read_error_->message};
  found.offset = offset_;
  Advance(found.packet.size());
  return found;
}

}  // namespace pmud
