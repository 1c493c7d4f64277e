// A program or a library, opened for reading: its segments, its sections and its identity.
//
// Symbols and debug info speak of addresses, while probes and mappings speak of file offsets. This
// translates between the two, and gives the bytes at an address:
//
//   PMUD_ASSIGN(const ElfFile file, ElfFile::Open(std::move(fd), path, ElfFile::Purpose::kCode));
//   const std::string_view code = file.CodeAt(symbol.address);
//   const std::optional<FileOffset> offset = file.OffsetOf(symbol.address);
//
// The file is mapped, so every view into it is valid for as long as the ElfFile lives.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/os/fd.h"
#include "common/os/memory_map.h"
#include "common/result.h"

// From libelf.
struct Elf;
struct Elf_Scn;

namespace pmud {

struct PossibleBranch;  // From arch/instruction.h.

// An address as nm prints it. Probes and mappings use a FileOffset, which is often, but not always,
// the same number.
using Address = uint64_t;
enum class FileOffset : uint64_t {};

// The addresses from `start` up to, but not including, `end`.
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
  uint64_t memory_bytes = 0;  // With the zeroes that the loader adds after `bytes`.
  bool is_code = false;
  bool is_writable = false;

  // The offset in `bytes` of the first word that is aligned for a pointer.
  uint64_t FirstAlignedOffset() const { return -address % sizeof(Address); }
};

class ElfFile {
 public:
  // A file of debug info may be of any ELF type, and its segments are not read.
  enum class Purpose { kCode, kDebugInfo };

  // Refuses all but 64-bit programs and libraries for this processor. `name` is for the messages.
  static Result<ElfFile> Open(Fd file, std::string_view name, Purpose purpose);

  Elf* get() const { return elf_.get(); }
  Address entry() const { return entry_; }
  const std::vector<Segment>& segments() const { return segments_; }

  std::optional<Address> AddressOf(FileOffset offset) const;
  std::optional<FileOffset> OffsetOf(Address address) const;

  // The bytes from `address` to the end of what the file holds of its segment.
  std::string_view BytesAt(Address address) const;
  // The same, but empty unless the segment is executable.
  std::string_view CodeAt(Address address) const;
  // The same, but it stops at the extent's end.
  std::string_view CodeIn(Extent code) const {
    return CodeAt(code.start).substr(0, code.end - code.start);
  }
  bool IsWritable(Address address) const;

  // Makes one pass over all of the code, for what may be calls and long jumps. The result is sorted
  // by destination. With `is_wanted`, it has only the destinations for which that holds.
  std::vector<PossibleBranch> FindLongBranches(
      const std::function<bool(Address)>& is_wanted = nullptr) const;

  // A PLT: the section of stubs through which the file calls other files and IFUNCs.
  struct Stubs {
    Address start = 0;
    // Any code before this is the PLT's header, which calls the loader.
    Address first_stub = 0;
    Address end = 0;
  };
  std::vector<Stubs> FindStubs() const;

  // The executable sections, sorted by address.
  std::vector<Extent> CodeSections() const;

  // Returns null if there is no such section, or the file holds none of its content.
  Elf_Scn* FindSection(std::string_view name) const;
  // Empty if the file has none.
  std::string_view BuildId() const;
  // Where the loader looks for the libraries that this file needs.
  std::string_view RunPath() const;
  // The checksum by which a .gnu_debuglink section identifies a debug file.
  uint32_t Crc32() const;

  // Where functions begin according to .eh_frame_hdr, which even a stripped file has.
  std::vector<Address> FunctionsWithUnwindInfo() const;

 private:
  ElfFile(Fd file, Elf* elf);

  Result<> MapBytes();
  Result<> ReadSegments(std::string_view name);
  const Segment* SegmentAt(Address address) const;

  Fd file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  MemoryMap<char> mapping_;
  std::string_view bytes_;
  Address entry_ = 0;
  std::vector<Segment> segments_;
  std::optional<Segment> eh_frame_header_;
};

// Lets a range-based loop visit the sections of a file, in the order of its section table.
class SectionsOf {
 public:
  struct Iterator {
    Elf* elf;
    Elf_Scn* section;

    Elf_Scn* operator*() const { return section; }
    Iterator& operator++();
    bool operator==(const Iterator&) const = default;
  };

  explicit SectionsOf(Elf* elf) : elf_(elf) {}
  Iterator begin() const;
  Iterator end() const { return {elf_, nullptr}; }

 private:
  Elf* elf_;
};

}  // namespace pmud
