// Says where the bytes of a variable are at a site. Optimised code may have them in memory, in
// registers, some in each, or nowhere. This reads the int at offset 8 of a struct, wherever it is:
//
//   const Term member = storage.From(8).Read(ops, {.bits = 32, .is_signed = true});
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "expr/ops/op_builder.h"

namespace pmud {

// This is a reason why a value is missing.
inline constexpr std::string_view kOptimisedOut = "the compiler has optimised it away here";

class Storage {
 public:
  Storage() = default;
  static Storage InMemory(Term address) { return Storage({Part::Kind::kMemory, address}); }
  static Storage OnStack(Term address) { return Storage({Part::Kind::kStack, address}); }
  // The variable is not in memory, and its value is that of the term.
  static Storage Holding(Term value) {
    return Storage({.kind = Part::Kind::kValue, .term = value, .bytes = 8});
  }
  static Storage InRegister(uint32_t number, ReadTime time);
  static Storage InVectorRegister(uint32_t number, ReadTime time = ReadTime::kAtEntry);
  static Storage Nowhere(std::string_view why) {
    return Storage({.why_missing = std::string(why)});
  }

  // Adds the first `bytes` of another storage to the end of this one.
  void Append(const Storage& more, uint64_t bytes);
  // The same, but they begin at `offset`, which must not be before the end.
  void Place(const Storage& more, uint64_t offset, uint64_t bytes);
  // The register's other bits may be anything, and are read as 0.
  void KeepOnlyLowBit() { parts_.front().has_one_bit = true; }
  // Returns the same storage, but what is read from it is unknown unless `condition` is not 0.
  Storage OnlyIf(Term condition) const;
  // Returns the storage of the bytes from `offset` on.
  Storage From(uint64_t offset) const;

  // Returns the register that holds the first bytes unchanged, if one does.
  std::optional<uint32_t> FirstRegister() const;

  bool is_in_memory() const;
  // It is all in one place among the arguments that the caller has put on the stack.
  bool is_on_stack() const { return parts_.size() == 1 && parts_[0].kind == Part::Kind::kStack; }
  // Some of it can be read only once the call has ended.
  bool is_at_end() const;

  // These two are about the first byte on. `width` must be whole bytes.
  Term Read(OpBuilder& ops, Width width) const;
  Term AddressOf(OpBuilder& ops) const;

 private:
  // Consecutive bytes of the variable that are stored together.
  struct Part {
    enum class Kind { kMissing, kValue, kMemory, kStack, kVectorRegister, kExitRegister };

    Kind kind = Kind::kMissing;
    Term term;  // the value, its address, or the register's number
    std::string why_missing;
    uint64_t bytes = UINT32_MAX;
    // The part begins this many bytes into the value, or past the address.
    uint64_t skipped = 0;
    bool has_one_bit = false;
  };

  explicit Storage(Part whole) : parts_{std::move(whole)} {}

  Term ReadUnchecked(OpBuilder& ops, Width width) const;
  Term Checked(Term term, OpBuilder& ops) const;

  std::vector<Part> parts_;
  Term condition_ = Term::Constant(1);
};

}  // namespace pmud
