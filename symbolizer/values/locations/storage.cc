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

std::optional<uint32_t> Storage::FirstSlot() const {
  if (parts_.empty()) return std::nullopt;
  const Part& part = parts_.front();
  if (part.kind != Storage::Part::Kind::kValue || part.term.offset != 0 || part.skipped != 0)
    return std::nullopt;
  return part.term.slot;
}

Term Storage::Read(OpBuilder& steps, Width width) const {
  if (parts_.empty()) return steps.Missing(kOptimisedOut);
  const Part& part = parts_.front();
  if (part.kind == Storage::Part::Kind::kMissing) return steps.Missing(part.why_missing);
  if (part.bytes * 8 < width.bits) return steps.Missing("the compiler has split it up");
  if (part.kind != Storage::Part::Kind::kValue)
    return steps.Load(part.term.Plus(part.skipped), width,
                      part.kind == Storage::Part::Kind::kStack);
  if (part.skipped == 0) return steps.Narrow(part.term, width);
  return steps.Apply(sym::Step::CODE_SHIFT_RIGHT, part.term, Term::Constant(8 * part.skipped),
                     width);
}

Term Storage::AddressOf(OpBuilder& steps) const {
  if (parts_.empty()) return steps.Missing(kOptimisedOut);
  const Part& part = parts_.front();
  if (part.kind == Storage::Part::Kind::kMissing) return steps.Missing(part.why_missing);
  if (part.kind == Storage::Part::Kind::kValue || parts_.size() > 1)
    return steps.Missing("it is not in one piece of memory");
  return part.term.Plus(part.skipped);
}

}  // namespace pmud
