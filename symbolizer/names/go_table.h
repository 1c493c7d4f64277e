// Reads .gopclntab, the table by which Go's runtime names and walks its own stacks. Stripping
// leaves it in the file, so it gives names, lines and frame sizes where there are no symbols and no
// DWARF.
//
// This knows the forms of Go 1.18 and later. Go's runtime/symtab.go defines them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "symbolizer/elf/elf_file.h"

namespace pmud {

class GoTable {
 public:
  struct Function {
    Address start = 0;
    Address end = 0;
    std::string_view name;
    uint64_t record = 0;  // The offset in the table of its runtime._func.
  };
  struct Frame {
    bool is_outermost = false;
    // How much stack the function uses there. Unset in a function that switches stacks.
    std::optional<int64_t> bytes;
  };
  struct Line {
    std::string_view file;
    uint32_t number = 0;
  };

  struct Header {
    uint64_t names_offset = 0;
  };

  // Where the header of Go 1.18 to 1.25 has the address at which the code begins.
  static constexpr uint64_t kTextField = 24;

  // Returns nothing unless `bytes` begin with a header of a known form.
  static std::optional<Header> ReadHeader(std::string_view bytes);

  // `text` is where Go's code begins: see go_module.h.
  GoTable(std::string_view bytes, Address text);

  const std::vector<Function>& functions() const { return functions_; }
  // Null if the table has no entry for the address.
  const Function* Around(Address address) const;
  // False for C code too, which Go's own linker may have given an entry.
  bool IsGoCode(Address address) const;
  // Whether the compiler wrote the function, to pass calls on to another.
  bool IsWrapper(Address address) const;
  // The room on the stack for the function's arguments and results, including those in registers.
  std::optional<uint64_t> ArgumentBytesAt(Address address) const;
  // Where the function's frame size changes, and last where its code ends.
  std::vector<Address> FrameRowEnds(const Function& function) const;
  std::optional<Frame> FrameAt(Address address) const;
  std::optional<Line> LineAt(Address address) const;

 private:
  // Returns 0 past the end of the table.
  template <typename T>
  T Read(uint64_t offset) const;
  // Moves `offset` past the number.
  uint32_t ReadVarint(uint64_t& offset) const;
  std::string_view StringAt(uint64_t offset) const;
  void ReadFunctions(Address text);

  // Several fields of a function's record refer to rows that give a value for each address, such as
  // the line number. This calls `visit` with each row's value and end, until it returns false.
  template <typename Visit>
  void ForEachRow(const Function& function, uint64_t field, Visit visit) const;
  std::optional<int64_t> ValueAt(const Function& function, uint64_t field, Address address) const;
  bool IsInInlinedCall(const Function& function, Address address) const;

  std::string_view bytes_;
  // The offsets in a function's record of two fields that moved in Go 1.20.
  uint64_t kind_field_ = 0;
  uint64_t flag_field_ = 0;
  uint8_t wrapper_kind_ = 0;
  // The offsets of the table's parts: the files of each unit, the files' names, and the rows.
  uint64_t units_ = 0;
  uint64_t files_ = 0;
  uint64_t rows_ = 0;
  std::vector<Function> functions_;
};

}  // namespace pmud
