// Where the bytes of a variable are at a site: in memory, in registers, some in each, or nowhere.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "expr/ops/op_builder.h"

namespace pmud {

inline constexpr std::string_view kInVectorRegister =
    "it is in a vector register, which BPF cannot read";
inline constexpr std::string_view kOptimisedOut = "the compiler has optimised it away here";

class Storage {
 public:
  struct Part {
    enum class Kind { kMissing, kValue, kMemory, kStack };

    Kind kind = Kind::kMissing;
    Term term;  // the value, or its address
    std::string why_missing;
    uint64_t bytes = UINT32_MAX;
    uint64_t skipped = 0;  // low bytes of the term's that are not this part's
  };

  Storage() = default;
  explicit Storage(Part whole) : parts_{std::move(whole)} {}
  static Storage InMemory(Term address) { return Storage({Part::Kind::kMemory, address}); }
  static Storage Holding(Term value) {
    return Storage({.kind = Part::Kind::kValue, .term = value, .bytes = 8});
  }
  static Storage Nowhere(std::string_view why) {
    return Storage({.why_missing = std::string(why)});
  }

  // Adds the first `bytes` of another.
  void Append(const Storage& more, uint64_t bytes);
  Storage From(uint64_t offset) const;

  // The slot that holds its first bytes as they are, if one does.
  std::optional<uint32_t> FirstSlot() const;

  // Each is of its beginning. `width` is in whole bytes.
  Term Read(OpBuilder& steps, Width width) const;
  Term AddressOf(OpBuilder& steps) const;

 private:
  std::vector<Part> parts_;
};

}  // namespace pmud
