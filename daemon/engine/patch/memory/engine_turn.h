// Lets only one of the two engines change code at a time, in all of the daemon's sessions.
//
// Each engine first checks that the other has nothing on some bytes, and then changes them. It has
// the turn for both steps. Any number of threads may share the turn of one engine.
//
// A target can make patching slow, so uprobes that wait go before any further patches.
#pragma once

#include <chrono>

namespace pmud {

class EngineTurn {
 public:
  enum class Engine { kUprobe, kPatch };

  // Waits for as long as it takes.
  explicit EngineTurn(Engine engine);
  EngineTurn(Engine engine, std::chrono::milliseconds patience);
  EngineTurn(const EngineTurn&) = delete;
  ~EngineTurn();

  bool is_taken() const { return is_taken_; }

 private:
  bool is_taken_ = true;
};

}  // namespace pmud
