// Writes the steps that the kernel runs for one site.
//
// A step goes into the list for the call's end if it needs anything that is known only then, and
// otherwise into the list for its entry. What the one needs of the other is kept in between.
#pragma once

#include <string>
#include <vector>

#include "common/result.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

// A slot's value plus a constant.
struct Term {
  uint32_t slot = sym::Program::SLOT_ZERO;
  int64_t offset = 0;
  bool is_at_end = false;

  static Term Constant(uint64_t value) { return {.offset = static_cast<int64_t>(value)}; }
  bool is_constant() const { return slot == sym::Program::SLOT_ZERO; }
  Term Plus(uint64_t more) const { return {slot, static_cast<int64_t>(offset + more), is_at_end}; }
};

struct Width {
  uint32_t bits = 64;
  bool is_signed = false;
};

// Memory of the target, up to `bytes` long.
struct Span {
  Term address;
  Term bytes;
  bool ends_at_nul = false;
};

// What `count` pointers at a Span's address point to, in place of that memory itself.
struct PointerList {
  Term count;
  Term lengths;
  uint32_t row_length = 0;
};

class OpBuilder {
 public:
  using Code = sym::Step::Code;

  // No term from before may be used after this. With `reads_at_end`, memory is read as the call
  // ends.
  void BeginExpression(bool reads_at_end);
  bool reads_at_end() const { return reads_at_end_; }
  void set_reads_at_end(bool value) { reads_at_end_ = value; }
  // Why the expression can have no value, if it cannot.
  const std::string& missing() const { return missing_; }

  Term Apply(Code code, Term left, Term right, Width width = {}, bool negates = false);
  Term Add(Term left, Term right);
  Term Narrow(Term term, Width width);
  Term Missing(std::string_view why);
  // The value, which is unknown for the reason `otherwise` unless it is below `limit`. Both count
  // as unsigned.
  Term Below(Term value, Term limit, pb::ValueState otherwise);

  // The stack above its pointer is resident, and is always read at the entry.
  Term Load(Term address, Width width, bool is_stack);
  Term Match(const Span& text, const std::vector<uint32_t>& pattern, bool is_comm);
  Term Send(const Span& blob);
  Term SendList(const Span& pointers, const PointerList& list);

  void Require(Term condition);
  void Keep(Term value, uint32_t field);

  Result<sym::Program> Finish(uint32_t field_count);

 private:
  using Steps = google::protobuf::RepeatedPtrField<sym::Step>;

  Steps& StepsAt(bool is_at_end);
  sym::Step& Emit(Code code, Term left, Term right, bool is_at_end);
  Term ResultOf(const sym::Step& step, bool is_at_end) const { return {step.to(), 0, is_at_end}; }
  sym::Step& LastStepOf(Term term);
  Term InSlot(Term term);
  Term Lasting(Term term);

  sym::Program program_;
  uint32_t temporaries_ = 0;
  uint32_t most_temporaries_ = 0;
  uint32_t carried_ = 0;
  bool reads_at_end_ = false;
  std::string missing_;
};

}  // namespace pmud
