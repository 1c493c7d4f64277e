// Finds the intact frames of a recording, in a file or a pipe, and passes over what lies between.
//
//   PacketScanner scanner(fd);
//   PMUD_TRY(scanner.ReadPreamble());
//   for (auto found = scanner.Next(); !found.frame.empty(); found = scanner.Next()) ...
//
// It never seeks, and holds no more than one frame's length of the input.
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
    // Empty at the end. It has the right checksum, and lasts until the next call.
    std::string_view frame;
    uint64_t offset = 0;
    // Of the bytes from there to `offset`, which were passed over.
    std::optional<Damage> damage;
  };

  explicit PacketScanner(int fd) : fd_(fd) {}

  // The version is unset if the preamble is damaged, which Next then reports.
  Result<std::optional<FormatVersion>> ReadPreamble();
  Found Next();

  uint64_t offset() const { return offset_; }

 private:
  // Up to `bytes` from the offset on; fewer only at the end of the input.
  std::string_view Peek(size_t bytes);
  void Advance(size_t bytes);
  Result<std::string_view> PeekPacket();
  void AdvanceToMarker();

  int fd_;
  std::string buffer_;
  size_t start_ = 0;  // of the offset, in the buffer
  uint64_t offset_ = 0;
  uint64_t wasted_bytes_ = 0;
  bool has_ended_ = false;
  std::optional<Error> read_error_;
};

}  // namespace pmud
