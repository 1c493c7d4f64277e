// An engine's table of unwind rules, from which it walks a stack at the hit. When a rule is missing
// the engine must copy the stack, which costs far more. The Unwinder then walks the copy, and
// uploads each rule that it used.
#pragma once

#include <cstdint>

#include "abi/python.h"
#include "abi/stacks.h"
#include "common/result.h"

namespace pmud {

class RuleCache {
 public:
  virtual ~RuleCache() = default;

  // The number by which the engine knows the present content of a file. See pmud_rule_key.
  virtual Result<uint64_t> FileVersion(int file) = 0;
  // A rule for which there is no room may be dropped.
  virtual void Upload(const pmud_rule& rule) = 0;

  // Has the engine take the frames of an interpreter. Its number is below PMUD_MAX_PYTHONS.
  virtual void UploadPython(uint32_t number, const pmud_python& python) = 0;
  // In a new epoch, the engine sends each piece of abi/python.h again.
  virtual void SetPythonEpoch(uint32_t epoch) = 0;
};

}  // namespace pmud
