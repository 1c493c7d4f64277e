// Writes the ops of one site's program, and chooses their registers. abi/ops.h describes the ops.
//
//   OpBuilder ops;
//   ops.BeginExpression(ReadTime::kAtEntry);
//   const Term size = ops.Load(Term{argument_register}.Plus(8), {.bits = 32});
//   ops.Require(ops.Apply(PMUD_CODE_GREATER, size, Term::Constant(4096)));
//   ops.Keep(Term{PMUD_REGISTER_CPU}, /*field=*/0);
//   PMUD_ASSIGN(sym::Program program, ops.FinishForKernel(/*field_count=*/1));
//
// A program has two lists of ops. An op goes into the list for the call's end if it needs anything
// that is known only then, and otherwise into the list for the entry. A value of the entry that an
// op at the end needs is carried there in a kept register. An op on constants is computed at once.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "abi/ops.h"
#include "common/result.h"
#include "expr/ops/text_pattern.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

// A value of the running program: that of a register, plus a constant. Adding a constant, such as a
// member's offset, therefore costs no op.
struct Term {
  uint32_t reg = PMUD_REGISTER_ZERO;
  int64_t offset = 0;
  // The value is known only once the call has ended.
  bool is_at_end = false;

  static Term Constant(uint64_t value) { return {.offset = static_cast<int64_t>(value)}; }
  bool is_constant() const { return reg == PMUD_REGISTER_ZERO; }
  Term Plus(uint64_t more) const { return {reg, static_cast<int64_t>(offset + more), is_at_end}; }
};

// An op's result is cut to this many bits, and then extended to 64 by its sign or with zeros.
struct Width {
  uint32_t bits = 64;
  bool is_signed = false;
};

// A string, a buffer or an array in the target's memory, of at most `bytes`.
struct MemoryRange {
  Term address;
  Term bytes;
  bool ends_at_nul = false;
};

// Describes a list whose MemoryRange holds only the pointers to its elements.
struct PointerList {
  Term count;
  // The address of the elements' lengths, or 0.
  Term lengths;
  // If this is not 0, each pointer leads to this many further pointers.
  uint32_t row_length = 0;
};

// When the target's memory is read.
enum class ReadTime { kAtEntry, kAtEnd };

class OpBuilder {
 public:
  // Frees the temporary registers, so no earlier Term may be used after this.
  void BeginExpression(ReadTime read_time);
  ReadTime read_time() const { return read_time_; }
  void set_read_time(ReadTime read_time) { read_time_ = read_time; }
  // The reason given to the first call of Missing in this expression. Empty if there was none.
  const std::string& missing() const { return missing_; }

  // `code` is one of the integer, logical or float codes.
  Term Apply(pmud_code code, Term left, Term right, Width width = {}, bool negates = false);
  Term Add(Term left, Term right);
  Term Narrow(Term term, Width width);
  // Returns a value that is always unknown.
  Term Missing(std::string_view why);
  // Returns `value`, which is unknown for the reason `otherwise` unless it is below `limit`. Both
  // count as unsigned.
  Term CheckBelow(Term value, Term limit, pb::ValueState otherwise);
  // Returns `value`, which is unknown for the reason `otherwise` if `condition` is 0.
  Term Check(Term value, Term condition, pb::ValueState otherwise);
  // Returns `if_true` or `if_false`, both of which must be known. `condition` is 0 or 1.
  Term Select(Term condition, Term if_true, Term if_false);
  // Returns the same value, but what is loaded through it is read at the call's end.
  Term CarriedToEnd(Term term);

  // Returns one of the processor's registers, as it is where the call returns.
  Term ExitRegister(uint32_t number);
  Term ThreadPointer();

  // Returns 8 bytes of a vector register, as it is at the entry or at the call's end. They are
  // missing unless AllowVectorRegisters has been called.
  Term VectorRegister(uint32_t number, bool is_high_half, ReadTime time);
  void AllowVectorRegisters() { allows_vector_registers_ = true; }

  // These read the target's memory, at the expression's ReadTime.
  Term Load(Term address, Width width);
  Term Match(const MemoryRange& text, const TextPattern& pattern);
  Term Send(const MemoryRange& blob);
  Term SendList(const MemoryRange& pointers, const PointerList& list);
  // The stack above its pointer is resident, and is always read at the entry.
  Term LoadFromStack(Term address, Width width);

  // These send the contents of the field with that index, piece by piece, at the ReadTime.
  void OpenContents(uint32_t field);
  void PutNumber(Term number, uint32_t bytes);
  void PutMemory(Term address, Term bytes);
  void CloseContents(uint32_t field);

  // The ops that `body` adds run at the ReadTime, and only if the condition is known and is not 0.
  // The terms that it makes must not be used after it.
  void If(Term condition, const std::function<void()>& body);
  // The same, for as long as the term that `condition` makes holds.
  void While(const std::function<Term()>& condition, const std::function<void()>& body);
  // Runs `body`, and frees the registers of the terms that it makes.
  void Scoped(const std::function<void()>& body);
  // A variable is a register that Assign may change, for a loop or a branch.
  Term Variable(Term initial);
  void Assign(Term variable, Term value);

  // Returns what missing() does, and forgets it.
  std::string TakeMissing() { return std::exchange(missing_, {}); }
  int size() const { return program_.at_entry_size() + program_.at_end_size(); }

  // These read one of the machine's inputs.
  Term InputNumber(uint32_t input);
  // It counts bytes.
  Term InputLength(uint32_t input);
  Term InputNotNull(uint32_t input);
  Term InputMatch(uint32_t input, const TextPattern& pattern);
  Term InputElement(uint32_t input, Term index, Width width, bool ends_at_nul);

  // Rejects the hit unless the condition is known and is not 0.
  void Require(Term condition);
  // Records the value as the probe's field of that index.
  void Keep(Term value, uint32_t field);

  // Fails if the program needs more registers than the kernel's machine has.
  Result<sym::Program> FinishForKernel(uint32_t field_count);
  // An OpRunner has as many registers as the program needs. The program may keep no value.
  sym::Program FinishForRunner() { return std::move(program_); }

 private:
  using OpList = google::protobuf::RepeatedPtrField<sym::Op>;

  bool reads_at_end() const { return read_time_ == ReadTime::kAtEnd; }
  OpList& OpsAt(bool is_at_end);
  sym::Op& Emit(pmud_code code, Term left, Term right, bool is_at_end);
  Term EmitLoad(Term address, Width width, bool is_at_end, bool may_fault);
  int64_t AddPattern(const TextPattern& pattern);
  sym::Op& OpThatComputes(Term term);
  Term WithoutOffset(Term term, bool is_used_at_end);
  int EmitJumpUnless(Term condition);
  void SetDestination(int jump, int destination);

  sym::Program program_;
  // The kept register that carries a register's present value, for those that have one.
  std::map<uint32_t, uint32_t> carriers_;
  uint32_t temporaries_ = 0;
  uint32_t most_temporaries_ = 0;
  uint32_t carried_ = 0;
  ReadTime read_time_ = ReadTime::kAtEntry;
  bool allows_vector_registers_ = false;
  std::string missing_;
};

}  // namespace pmud
