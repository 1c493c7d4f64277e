#include "symbolizer/values/locations/storage.h"

#include <algorithm>

#include "abi/arch.h"

namespace pmud {

Storage Storage::InRegister(uint32_t number, ReadTime time) {
  if (time == ReadTime::kAtEntry) return Holding({number});
  // The machine has the usual one at hand.
  if (number == PMUD_REG_RESULT) return Holding({.reg = PMUD_REGISTER_RETVAL, .is_at_end = true});
  return Storage({.kind = Part::Kind::kExitRegister,
                  .term = {.offset = number, .is_at_end = true},
                  .bytes = 8});
}

Storage Storage::InVectorRegister(uint32_t number, ReadTime time) {
  return Storage({.kind = Part::Kind::kVectorRegister,
                  .term = {.offset = number, .is_at_end = time == ReadTime::kAtEnd},
                  .bytes = 16});
}

void Storage::Place(const Storage& more, uint64_t offset, uint64_t bytes) {
  uint64_t end = 0;
  for (const Part& part : parts_) end += part.bytes;
  if (offset > end) Append({}, offset - end);
  Append(more, bytes);
}

Storage Storage::OnlyIf(Term condition) const {
  Storage guarded = *this;
  guarded.condition_ = condition;
  return guarded;
}

bool Storage::is_in_memory() const {
  return parts_.size() == 1 &&
         (parts_[0].kind == Part::Kind::kMemory || parts_[0].kind == Part::Kind::kStack);
}

bool Storage::is_at_end() const {
  return condition_.is_at_end ||
         std::ranges::any_of(parts_, [](const Part& part) { return part.term.is_at_end; });
}

Term Storage::Checked(Term term, OpBuilder& ops) const {
  return ops.Check(term, condition_, pb::VALUE_OTHER_VARIANT);
}

void Storage::Append(const Storage& more, uint64_t bytes) {
  for (Part part : more.parts_) {
    if (bytes == 0) break;
    part.bytes = std::min(part.bytes, bytes);
    bytes -= part.bytes;
    parts_.push_back(std::move(part));
  }
  if (bytes > 0) parts_.push_back({.why_missing = std::string(kOptimisedOut), .bytes = bytes});
}

Storage Storage::From(uint64_t offset) const {
  Storage rest;
  rest.condition_ = condition_;
  for (Part part : parts_) {
    const uint64_t skipped = std::min(offset, part.bytes);
    offset -= skipped;
    part.bytes -= skipped;
    part.skipped += skipped;
    if (part.bytes > 0) rest.parts_.push_back(std::move(part));
  }
  return rest;
}

std::optional<uint32_t> Storage::FirstRegister() const {
  if (parts_.empty()) return std::nullopt;
  const Part& part = parts_.front();
  if (part.kind != Part::Kind::kValue || part.term.offset != 0 || part.skipped != 0)
    return std::nullopt;
  return part.term.reg;
}

Term Storage::Read(OpBuilder& ops, Width width) const {
  return Checked(ReadUnchecked(ops, width), ops);
}

Term Storage::ReadUnchecked(OpBuilder& ops, Width width) const {
  if (parts_.empty()) return ops.Missing(kOptimisedOut);
  const Part& part = parts_.front();
  if (part.kind == Part::Kind::kMissing) return ops.Missing(part.why_missing);
  if (part.bytes * 8 < width.bits) return ops.Missing("the compiler has split it up");
  if (part.kind == Part::Kind::kStack)
    return ops.LoadFromStack(part.term.Plus(part.skipped), width);
  if (part.kind == Part::Kind::kMemory) return ops.Load(part.term.Plus(part.skipped), width);
  Term word = part.term;
  if (part.kind == Part::Kind::kVectorRegister) {
    if (part.skipped % 8 * 8 + width.bits > 64) return ops.Missing("the compiler has split it up");
    const ReadTime time = part.term.is_at_end ? ReadTime::kAtEnd : ReadTime::kAtEntry;
    word = ops.VectorRegister(part.term.offset, part.skipped >= 8, time);
  }
  if (part.kind == Part::Kind::kExitRegister) word = ops.ExitRegister(part.term.offset);
  if (part.has_one_bit) word = ops.Apply(PMUD_CODE_AND, word, Term::Constant(1));
  if (part.skipped % 8 == 0) return ops.Narrow(word, width);
  return ops.Apply(PMUD_CODE_SHIFT_RIGHT, word, Term::Constant(part.skipped % 8 * 8), width);
}

Term Storage::AddressOf(OpBuilder& ops) const {
  if (parts_.empty()) return ops.Missing(kOptimisedOut);
  const Part& part = parts_.front();
  if (part.kind == Part::Kind::kMissing) return ops.Missing(part.why_missing);
  if (!is_in_memory()) return ops.Missing("it is not in one piece of memory");
  return Checked(part.term.Plus(part.skipped), ops);
}

}  // namespace pmud
