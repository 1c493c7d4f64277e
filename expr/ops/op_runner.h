// Runs a filter's ops in user space, for a replay's --if and for --trigger.
//
// It is the counterpart of the interpreter in bpf/values/values.h, and shares its arithmetic. There
// is no target to read here, so every value comes from the machine's inputs:
//
//   OpRunner runner(ops.FinishForRunner());
//   if (runner.Passes(inputs)) Keep(sample);
#pragma once

#include <cstdint>
#include <vector>

#include "abi/ops.h"
#include "trace/model.h"

namespace pmud {

namespace sym {
class Program;
}

// The values that the PMUD_CODE_INPUT_* ops ask for. Whoever compiled the ops chose their numbers.
class OpInputs {
 public:
  virtual ~OpInputs() = default;
  virtual Value Get(uint32_t input) const = 0;
};

class OpRunner {
 public:
  // The program must come from this process's own OpBuilder, since it is not checked. Only its ops
  // for the entry are run.
  explicit OpRunner(const sym::Program& program);

  // Returns whether every required op has a result that is known and is not 0.
  bool Passes(const OpInputs& inputs);

 private:
  // The kernel's machine has 256 registers. A long filter may need more, so these are wider.
  struct WideOp {
    pmud_op op;
    uint32_t to;
    uint32_t left;
    uint32_t right;
  };
  // A filter's outcome does not depend on why a value is unknown, so that is not kept.
  struct Register {
    uint64_t value;
    bool is_unknown;
  };
  static constexpr Register kUnknown{.value = 0, .is_unknown = true};

  Register Run(const pmud_op& op, Register left, Register right, const OpInputs& inputs) const;
  static Register ElementOf(const pmud_op& op, const Value& blob, uint64_t index);
  static Register IsNotNull(const Value& blob);

  std::vector<WideOp> ops_;
  std::vector<uint32_t> patterns_;
  std::vector<Register> registers_;
};

}  // namespace pmud
