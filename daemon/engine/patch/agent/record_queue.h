// Holds records from when the patcher's thread has copied them out of a ring until the session's
// thread has sent them.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "abi/agent.h"
#include "common/os/fd.h"
#include "daemon/engine/events.h"

namespace pmud {

struct ThreadIdentity {
  pid_t pid = 0;
  pid_t tid = 0;
  Comm comm{};
  // As in HitHeader. It is read once, when the process is first met.
  uint32_t cgroup = 0;

  // Reads the thread's name again. It stays as it was if the thread is gone.
  void ReadComm();
};

struct RecordBatch {
  ThreadIdentity thread;
  // These have been checked, and are none of the kinds that only lead through a ring.
  std::span<const char> records;
  // The memory that the records are in. Other batches share it.
  std::shared_ptr<void> block;
};

class RecordQueue {
 public:
  explicit RecordQueue(size_t max_bytes);

  // The session's thread uses these two. The descriptor signals that many records are waiting.
  int wake_fd() const { return wake_.get(); }
  std::optional<RecordBatch> Take();
  // It also uses these, which count the batches since the start.
  uint64_t taken() const { return taken_; }
  uint64_t CountPushed();

  // The patcher's thread uses these three. It writes records to the start of the room, which any
  // one record fits in, and then says how many bytes they take.
  bool is_full();
  std::span<char> Room();
  enum class Urgency { kCanWait, kWakeReader };
  void Push(const ThreadIdentity& thread, size_t bytes, Urgency urgency = Urgency::kCanWait);

 private:
  class BlockPool;

  const size_t max_bytes_;
  const std::shared_ptr<BlockPool> pool_;
  std::shared_ptr<void> block_;
  std::span<char> rest_of_block_;

  uint64_t taken_ = 0;

  Fd wake_;
  std::mutex mutex_;  // It guards the two below.
  std::deque<RecordBatch> batches_;
  size_t bytes_ = 0;
};

}  // namespace pmud
