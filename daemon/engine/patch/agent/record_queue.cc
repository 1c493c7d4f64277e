#include "daemon/engine/patch/agent/record_queue.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "common/limits.h"

namespace pmud {
namespace {

constexpr size_t kRecordsPerBlock = 2048;

}  // namespace

void ThreadIdentity::ReadComm() {
  const Result<std::string> name = ReadFile(fmt::format("/proc/{}/task/{}/comm", pid, tid));
  if (!name.ok() || name->empty()) return;
  comm = {};
  name->copy(comm.data(), std::min(name->size() - 1, comm.size()));
}

RecordQueue::RecordQueue(size_t max_bytes)
    : max_records_(max_bytes / sizeof(pmud_agent_record)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

std::optional<RecordBatch> RecordQueue::Take() {
  const std::scoped_lock lock(mutex_);
  if (batches_.empty()) return std::nullopt;
  RecordBatch batch = std::move(batches_.front());
  batches_.pop_front();
  records_ -= batch.records.size();
  return batch;
}

std::span<pmud_agent_record> RecordQueue::Room() {
  if (rest_of_block_.empty()) {
    const auto block =
        std::make_shared_for_overwrite<std::array<pmud_agent_record, kRecordsPerBlock>>();
    rest_of_block_ = *block;
    block_ = block;
  }
  const std::scoped_lock lock(mutex_);
  return rest_of_block_.first(std::min(rest_of_block_.size(), max_records_ - records_));
}

void RecordQueue::Push(const ThreadIdentity& thread, size_t count) {
  if (count == 0) return;
  const size_t wake_level = std::min(kMaxSamplesPerPacket, max_records_ / 4);
  const std::scoped_lock lock(mutex_);
  if (records_ < wake_level && records_ + count >= wake_level) eventfd_write(wake_.get(), 1);
  records_ += count;
  batches_.push_back({thread, rest_of_block_.first(count), block_});
  rest_of_block_ = rest_of_block_.subspan(count);
}

}  // namespace pmud
