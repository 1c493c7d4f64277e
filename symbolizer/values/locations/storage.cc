#include "symbolizer/values/locations/storage.h"

#include <algorithm>

namespace pmud {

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
    word = ops.VectorRegister(part.term.offset, part.skipped >= 8, ReadTime::kAtEntry);
  }
  if (part.skipped % 8 == 0) return ops.Narrow(word, width);
  return ops.Apply(PMUD_CODE_SHIFT_RIGHT, word, Term::Constant(part.skipped % 8 * 8), width);
}

Term Storage::AddressOf(OpBuilder& ops) const {
  if (parts_.empty()) return ops.Missing(kOptimisedOut);
  const Part& part = parts_.front();
  if (part.kind == Part::Kind::kMissing) return ops.Missing(part.why_missing);
  if (part.kind == Part::Kind::kValue || part.kind == Part::Kind::kVectorRegister ||
      parts_.size() > 1)
    return ops.Missing("it is not in one piece of memory");
  return part.term.Plus(part.skipped);
}

}  // namespace pmud
