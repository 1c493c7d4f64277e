// An ELF file's segments, sections and identity. It is mapped, so views into it live as long as it.
#pragma once

#include <libelf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/os/fd.h"
#include "common/os/memory_map.h"
#include "common/result.h"

namespace pmud {

// An address as nm prints it. Probes and mappings use a FileOffset, which is often, but not always,
// the same number.
using Address = uint64_t;
enum class FileOffset : uint64_t {};

struct Extent {
  Address start = 0;
  Address end = 0;

  bool Contains(Address address) const { return address >= start && address < end; }
};

inline bool IsAllZeros(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

struct Segment {
  Address address = 0;
  uint64_t offset = 0;
  std::string_view bytes;
  bool is_code = false;
  bool is_writable = false;
};

class ElfFile {
 public:
  // Refuses all but 64-bit programs and libraries for this processor. `name` is for the messages.
  // A file of debug info may be of any type, and its segments have no content.
  enum class Purpose { kCode, kDebugInfo };
  static Result<ElfFile> Open(Fd file, std::string_view name, Purpose purpose);

  Elf* get() const { return elf_.get(); }
  Address entry() const { return entry_; }
  const std::vector<Segment>& segments() const { return segments_; }

  std::optional<Address> AddressOf(FileOffset offset) const;
  std::optional<FileOffset> OffsetOf(Address address) const;

  // From `address` to the end of its segment. Empty unless that is executable.
  std::string_view CodeAt(Address address) const;

  bool IsWritable(Address address) const;
  // From `address` to the end of what the file holds of its segment.
  std::string_view BytesAt(Address address) const;

  // The linker's stubs for calls to other files and to IFUNCs.
  struct Stubs {
    Address start = 0;
    // What comes before it calls the loader.
    Address first_stub = 0;
    Address end = 0;
  };
  std::vector<Stubs> FindStubs() const;

  // Sorted.
  std::vector<Extent> CodeSections() const;

  Elf_Scn* FindSection(std::string_view name) const;
  std::string_view BuildId() const;
  // Where the loader looks for the libraries that it asks for.
  std::string_view RunPath() const;
  uint32_t Crc32() const;

  // Where .eh_frame_hdr says that functions begin, which it knows of stripped files too.
  std::vector<Address> UnwoundFunctions() const;

 private:
  ElfFile(Fd file, Elf* elf) : file_(std::move(file)), elf_(elf, elf_end) {}

  Result<> MapBytes();
  Result<> ReadSegments(std::string_view name);
  const Segment* SegmentAt(Address address) const;

  Fd file_;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_;
  MemoryMap<char> mapping_;
  std::string_view bytes_;
  Address entry_ = 0;
  std::vector<Segment> segments_;
  std::optional<Segment> eh_frame_header_;
};

}  // namespace pmud
