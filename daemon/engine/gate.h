// What the patch engine needs of the kernel: a page with a uprobe, at which its agent can have
// memory read, counters read and stacks copied. abi/gate.h explains why. uprobe/gate/ implements
// this.
#pragma once

#include <memory>

#include "common/result.h"
#include "daemon/engine/events.h"
#include "daemon/plan/instrumentation.h"

namespace pmud {

// The pmud_gate_answers of some threads. The kernel stops answering in it when it is destroyed.
class AnswerMap {
 public:
  virtual ~AnswerMap() = default;
  // The threads' process maps this.
  virtual int fd() const = 0;
  virtual uint64_t key() const = 0;
};

// Its destructor blocks. It must outlive its answer maps.
class Gate {
 public:
  virtual ~Gate() = default;

  // A target maps this file privately, as code.
  virtual int code_file() const = 0;
  // Only one thread may make and destroy answer maps.
  virtual Result<std::unique_ptr<AnswerMap>> NewAnswerMap(size_t threads) = 0;
  // From now on, the threads of targets have counts.
  virtual void StartCounting() = 0;
  // Gives the sink the definitions of the stacks that have been copied, as Engine::Drain does.
  virtual bool DrainCopiedStacks(EventSink& sink) = 0;
};

// Whether an agent that carries out the plan may have something to ask.
bool NeedsGate(const Instrumentation& plan);

}  // namespace pmud
