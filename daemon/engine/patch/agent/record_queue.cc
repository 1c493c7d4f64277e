#include "daemon/engine/patch/agent/record_queue.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <vector>

namespace pmud {
namespace {

constexpr size_t kBlockBytes = 120 << 10;
// This is about a packet's worth.
constexpr size_t kWakeBytes = 256 << 10;

}  // namespace

// The page faults of a new block cost more than all the work on its records, so some are reused.
class RecordQueue::BlockPool : public std::enable_shared_from_this<BlockPool> {
 public:
  using Block = std::array<uint64_t, kBlockBytes / sizeof(uint64_t)>;

  BlockPool() { spare_.reserve(kMaxSpare); }

  // The block comes back when its last owner lets go of it, on whichever thread that is.
  std::shared_ptr<Block> Borrow() {
    const auto give_back = [pool = shared_from_this()](Block* block) {
      pool->Keep(std::unique_ptr<Block>(block));
    };
    return {Take().release(), give_back};
  }

 private:
  static constexpr size_t kMaxSpare = 64;

  std::unique_ptr<Block> Take() {
    const std::scoped_lock lock(mutex_);
    if (spare_.empty()) return std::make_unique_for_overwrite<Block>();
    std::unique_ptr<Block> block = std::move(spare_.back());
    spare_.pop_back();
    return block;
  }

  void Keep(std::unique_ptr<Block> block) {
    const std::scoped_lock lock(mutex_);
    if (spare_.size() < kMaxSpare) spare_.push_back(std::move(block));
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> spare_;
};

void ThreadIdentity::ReadComm() {
  const Result<std::string> name = ReadFile(fmt::format("/proc/{}/task/{}/comm", pid, tid));
  if (!name.ok() || name->empty()) return;
  comm = {};
  name->copy(comm.data(), std::min(name->size() - 1, comm.size()));
}

RecordQueue::RecordQueue(size_t max_bytes)
    : max_bytes_(max_bytes),
      pool_(std::make_shared<BlockPool>()),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

std::optional<RecordBatch> RecordQueue::Take() {
  const std::scoped_lock lock(mutex_);
  if (batches_.empty()) return std::nullopt;
  RecordBatch batch = std::move(batches_.front());
  batches_.pop_front();
  bytes_ -= batch.records.size();
  ++taken_;
  return batch;
}

uint64_t RecordQueue::CountPushed() {
  const std::scoped_lock lock(mutex_);
  return taken_ + batches_.size();
}

bool RecordQueue::is_full() {
  const std::scoped_lock lock(mutex_);
  return bytes_ >= max_bytes_;
}

std::span<char> RecordQueue::Room() {
  if (rest_of_block_.size() < PMUD_AGENT_MAX_RECORD_BYTES) {
    const std::shared_ptr<BlockPool::Block> block = pool_->Borrow();
    rest_of_block_ = {reinterpret_cast<char*>(block->data()), kBlockBytes};
    block_ = block;
  }
  return rest_of_block_;
}

void RecordQueue::Push(const ThreadIdentity& thread, size_t bytes, Urgency urgency) {
  if (bytes == 0) return;
  const size_t wake_level = std::min(kWakeBytes, max_bytes_ / 4);
  const std::scoped_lock lock(mutex_);
  const bool has_enough = bytes_ < wake_level && bytes_ + bytes >= wake_level;
  if (has_enough || urgency == Urgency::kWakeReader) eventfd_write(wake_.get(), 1);
  bytes_ += bytes;
  batches_.push_back({thread, rest_of_block_.first(bytes), block_});
  rest_of_block_ = rest_of_block_.subspan(bytes);
}

}  // namespace pmud
