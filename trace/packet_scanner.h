// Finds the intact packets of a recording, in a file or a pipe, and skips any damage between them.
//
//   PacketScanner scanner(fd);
//   PMUD_TRY(scanner.ReadPreamble());
//   for (auto found = scanner.Next(); !found.packet.empty(); found = scanner.Next()) ...
//
// It never seeks, and holds no more than one packet's length of the input.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "trace/container.h"

namespace pmud {

class PacketScanner {
 public:
  struct Damage {
    uint64_t offset = 0;
    std::string cause;
  };
  struct Found {
    // It has the right checksum, and is valid until the next call. It is empty at the end.
    std::string_view packet;
    uint64_t offset = 0;
    // If this is set, the bytes from its offset up to the packet's were skipped.
    std::optional<Damage> damage;
  };

  explicit PacketScanner(int fd) : fd_(fd) {}

  // The version is unset if the preamble is damaged, which Next then reports.
  Result<std::optional<FormatVersion>> ReadPreamble();
  Found Next();

  uint64_t offset() const { return offset_; }

 private:
  // Returns the next `bytes` without consuming them. It returns fewer only at the end of the input.
  std::string_view Peek(size_t bytes);
  void Advance(size_t bytes);
  Result<std::string_view> PeekPacket();
  void AdvanceToMarker();
  bool HasWastedTooMuch() const;

  int fd_;
  std::string buffer_;
  size_t start_ = 0;           // Where in the buffer the unread input starts.
  uint64_t offset_ = 0;        // Where in the whole input that is.
  uint64_t wasted_bytes_ = 0;  // The total size of the packets whose checksum was wrong.
  bool has_ended_ = false;
  std::optional<Error> read_error_;
};

}  // namespace pmud
