#include "daemon/engine/patch/memory/engine_turn.h"

#include <condition_variable>
#include <mutex>

namespace pmud {
namespace {

struct Turn {
  std::mutex mutex;
  std::condition_variable has_ended;
  EngineTurn::Engine engine = EngineTurn::Engine::kUprobe;
  int holders = 0;
  int waiting_for_uprobes = 0;

  bool IsOpenTo(EngineTurn::Engine wanted) const {
    if (wanted == EngineTurn::Engine::kPatch && waiting_for_uprobes > 0) return false;
    return holders == 0 || engine == wanted;
  }
  void Join(EngineTurn::Engine wanted) {
    engine = wanted;
    ++holders;
  }
};

Turn& TheTurn() {
  static Turn turn;
  return turn;
}

}  // namespace

EngineTurn::EngineTurn(Engine engine) {
  Turn& turn = TheTurn();
  std::unique_lock lock(turn.mutex);
  const int waiters = engine == Engine::kUprobe ? 1 : 0;
  turn.waiting_for_uprobes += waiters;
  turn.has_ended.wait(lock, [&] { return turn.IsOpenTo(engine); });
  turn.waiting_for_uprobes -= waiters;
  turn.Join(engine);
}

EngineTurn::EngineTurn(Engine engine, std::chrono::milliseconds patience) {
  Turn& turn = TheTurn();
  std::unique_lock lock(turn.mutex);
  is_taken_ = turn.has_ended.wait_for(lock, patience, [&] { return turn.IsOpenTo(engine); });
  if (is_taken_) turn.Join(engine);
}

EngineTurn::~EngineTurn() {
  if (!is_taken_) return;
  Turn& turn = TheTurn();
  const std::scoped_lock lock(turn.mutex);
  --turn.holders;
  turn.has_ended.notify_all();
}

}  // namespace pmud
