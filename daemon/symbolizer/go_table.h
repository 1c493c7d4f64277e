// The table by which Go's runtime names and walks its own stacks. Stripping leaves it in the file.
// This reads the forms of Go 1.18 and later.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "daemon/symbolizer/elf_file.h"

namespace pmud {

class GoTable {
 public:
  struct Function {
    Address start = 0;
    Address end = 0;
    std::string_view name;
    uint64_t record = 0;
  };
  struct Frame {
    bool is_outermost = false;
    // From the stack pointer to the return address. Unset in a function that switches stacks.
    std::optional<int64_t> bytes;
  };
  struct Line {
    std::string_view file;
    uint32_t number = 0;
  };

  // Empty for any other file.
  static GoTable Of(const ElfFile& file);
  // `text` is where the code begins, unless the table says so itself.
  GoTable(std::string_view bytes, Address text);

  const std::vector<Function>& functions() const { return functions_; }
  std::optional<Frame> FrameAt(Address address) const;
  std::optional<Line> LineAt(Address address) const;

 private:
  // 0 past the end.
  template <typename T>
  T Read(uint64_t offset) const;
  std::string_view StringAt(uint64_t offset) const;
  const Function* Around(Address address) const;
  std::optional<int64_t> ValueAt(const Function& function, uint64_t field, Address address) const;

  std::string_view bytes_;
  uint64_t flag_field_ = 0;
  uint64_t units_ = 0;
  uint64_t files_ = 0;
  uint64_t values_ = 0;
  std::vector<Function> functions_;
};

}  // namespace pmud
