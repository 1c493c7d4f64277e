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
  static Storage InVectorRegister(uint32_t number) {
    return Storage(
        {.kind = Part::Kind::kVectorRegister, .term = Term::Constant(number), .bytes = 16});
  }
  static Storage Nowhere(std::string_view why) {
    return Storage({.why_missing = std::string(why)});
  }

  // Adds the first `bytes` of another storage to the end of this one.
  void Append(const Storage& more, uint64_t bytes);
  // Returns the storage of the bytes from `offset` on.
  Storage From(uint64_t offset) const;

  // Returns the register that holds the first bytes unchanged, if one does.
  std::optional<uint32_t> FirstRegister() const;

  // These two are about the first byte on. `width` must be whole bytes.
  Term Read(OpBuilder& ops, Width width) const;
  Term AddressOf(OpBuilder& ops) const;

 private:
  // Consecutive bytes of the variable that are stored together.
  struct Part {
    enum class Kind { kMissing, kValue, kMemory, kStack, kVectorRegister };

    Kind kind = Kind::kMissing;
    Term term;  // the value, its address, or the vector register's number
    std::string why_missing;
    uint64_t bytes = UINT32_MAX;
    // The part begins this many bytes into the value, or past the address.
    uint64_t skipped = 0;
  };

  explicit Storage(Part whole) : parts_{std::move(whole)} {}

  std::vector<Part> parts_;
};

}  // namespace pmud
