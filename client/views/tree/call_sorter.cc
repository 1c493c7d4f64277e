#include "client/views/tree/call_sorter.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cstdlib>

namespace pmud {
namespace {

std::string TemporaryFolder() {
  const char* chosen = std::getenv("TMPDIR");
  // /tmp is often in memory.
  return chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
}

Error NoRoomForCalls(const Error& cause) {
  return Fail("cannot keep the calls for the tree in {}: {}. Set TMPDIR to a folder that has room.",
              TemporaryFolder(), ErrnoText(cause.code));
}

Result<Fd> CreateUnnamedFile() {
  std::string path = TemporaryFolder() + "/pmud-tree-XXXXXX";
  Fd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file.valid()) return NoRoomForCalls(FailErrno("mkostemp"));
  unlink(path.c_str());
  return file;
}

// Reads one run of the file, a part at a time.
class RunReader {
 public:
  RunReader(int file, uint64_t first, uint64_t end) : file_(file), next_(first), end_(end) {}

  bool is_at_end() const { return index_ == part_.size(); }
  const TimedCall& call() const { return part_[index_]; }

  // Call this once before the first call is read, too.
  Result<> Advance(size_t part_length) {
    if (index_ + 1 < part_.size()) {
      ++index_;
      return Ok{};
    }
    part_.resize(std::min<uint64_t>(part_length, end_ - next_));
    index_ = 0;
    const size_t bytes = part_.size() * sizeof(TimedCall);
    const auto offset = static_cast<off_t>(next_ * sizeof(TimedCall));
    if (pread(file_, part_.data(), bytes, offset) != static_cast<ssize_t>(bytes))
      return FailErrno("cannot read the calls for the tree back");
    next_ += part_.size();
    return Ok{};
  }

 private:
  int file_;
  uint64_t next_;
  uint64_t end_;
  std::vector<TimedCall> part_;
  size_t index_ = 0;
};

}  // namespace

Result<> CallSorter::Add(const TimedCall& call) {
  if (run_.size() == run_length_) PMUD_TRY(WriteRun());
  run_.push_back(call);
  return Ok{};
}

Result<> CallSorter::WriteRun() {
  if (!file_.valid()) {
    PMUD_ASSIGN(file_, CreateUnnamedFile());
  }
  boost::sort::pdqsort(run_.begin(), run_.end());
  const Result<> written = WriteAll(
      file_.get(), {reinterpret_cast<const char*>(run_.data()), run_.size() * sizeof(TimedCall)});
  if (!written.ok()) return NoRoomForCalls(written.error());
  calls_in_file_ += run_.size();
  run_.clear();
  return Ok{};
}

Result<> CallSorter::VisitInOrder(const std::function<void(const TimedCall&)>& visit) {
  if (!file_.valid()) {
    boost::sort::pdqsort(run_.begin(), run_.end());
    for (const TimedCall& call : run_) visit(call);
    return Ok{};
  }
  PMUD_TRY(WriteRun());
  run_.shrink_to_fit();
  return MergeRuns(visit);
}

Result<> CallSorter::MergeRuns(const std::function<void(const TimedCall&)>& visit) const {
  std::vector<RunReader> runs;
  for (uint64_t first = 0; first < calls_in_file_; first += run_length_)
    runs.emplace_back(file_.get(), first, std::min(first + run_length_, calls_in_file_));
  // The parts together take no more memory than one run did.
  const size_t part_length = run_length_ / runs.size() + 1;
  std::vector<RunReader*> heap;
  for (RunReader& run : runs) {
    PMUD_TRY(run.Advance(part_length));
    heap.push_back(&run);
  }
  const auto is_later = [](const RunReader* a, const RunReader* b) {
    return b->call() < a->call();
  };
  std::ranges::make_heap(heap, is_later);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, is_later);
    RunReader& run = *heap.back();
    // Runs hardly overlap in time, so one usually stays ahead for long.
    do {
      visit(run.call());
      PMUD_TRY(run.Advance(part_length));
    } while (!run.is_at_end() && !is_later(&run, heap.front()));
    if (run.is_at_end()) {
      heap.pop_back();
    } else {
      std::ranges::push_heap(heap, is_later);
    }
  }
  return Ok{};
}

}  // namespace pmud
