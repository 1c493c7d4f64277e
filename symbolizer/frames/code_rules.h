// Makes the unwind rules for code that has no call frame information, such as musl's. It gives a
// rule only where the code itself shows one, and otherwise the stack is cut.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "proto/symbolizer.pb.h"
#include "symbolizer/frames/stretch_frames.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

class CodeRules {
 public:
  CodeRules(const ElfFile& file, const SymbolTable& table)
      : file_(file), table_(table), sections_(file.CodeSections()), calls_(file) {}

  // `is_after_call` says that the address is that of the byte before a return address.
  sym::Rule RuleAt(Address address, bool is_after_call);

  // Like SymbolTable::SymbolAround. But a symbol without a size, as hand-written code has, covers
  // only the code that it leads to, and not the unnamed functions after that.
  const Symbol* FunctionAround(Address address) const;

  bool BeginsV8Builtin(Address address) const;

 private:
  // The code around the address in which no known function begins, but perhaps at the first byte.
  std::optional<Extent> StretchAround(Address address) const;
  bool IsOutermost(Extent stretch, Address address);
  bool IsInV8Builtins(Extent stretch);
  std::optional<FrameShape> ShapeIn(Extent stretch, Address address, bool is_after_call);

  const ElfFile& file_;
  const SymbolTable& table_;
  const std::vector<Extent> sections_;
  CallEndings calls_;
  std::optional<bool> has_v8_;
  std::map<Address, StretchFrames> stretches_;  // By their starts.
};

}  // namespace pmud
