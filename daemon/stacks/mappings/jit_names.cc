#include "daemon/stacks/mappings/jit_names.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

constexpr size_t kMaxPerfMapBytes = size_t{256} << 20;  // Of all maps together.
constexpr size_t kPerfMapBlockBytes = size_t{64} << 10;
constexpr size_t kMaxPerfMaps = 1024;
constexpr size_t kComparedBytes = 256;

bool BelongsToRootOrUserOf(const struct stat& file, pid_t pid) {
  if (file.st_uid == 0) return true;
  struct stat process {};
  // If the process has only just exited, there is no user to compare with.
  if (stat(fmt::format("/proc/{}", pid).c_str(), &process) != 0) return true;
  return file.st_uid == process.st_uid;
}

// Anyone can put a file of that name in /tmp, so no link is followed and the owner is checked.
// Returns an invalid descriptor if there is no such map.
Fd OpenPerfMap(pid_t pid, const Rights& rights) {
  // A process in a container writes to its own /tmp, under the pid that it has there. That is the
  // last one in NSpid. Once it has exited, only the daemon's /tmp is left to try.
  const Result<std::string> pids = ReadStatusField(pid, "NSpid");
  const bool is_alive = pids.ok() && !HasExited(pid);
  const std::string own_pid = is_alive ? pids->substr(pids->rfind('\t') + 1) : std::to_string(pid);
  const pid_t root_of = is_alive ? pid : getpid();
  const std::string path = fmt::format("/tmp/perf-{}.map", own_pid);

  Result<Fd> map = rights.As([&] { return OpenInRootOf(root_of, path, Links::kRefuse); });
  struct stat file {};
  if (!map.ok() || fstat(map->get(), &file) != 0) return {};
  if (is_alive && !BelongsToRootOrUserOf(file, pid)) return {};
  return *std::move(map);
}

bool IsOlderThan(const Fd& file, uint64_t wall_clock_ns) {
  // A file's times come from a clock that is up to a tick behind.
  constexpr uint64_t kMarginNs = 20 * kNsPerMs;
  return ToNs(StatusOf(file.get()).st_mtim) + kMarginNs < wall_clock_ns;
}

bool HasBytesBefore(const Fd& file, off_t end, const std::string& expected) {
  std::string found(expected.size(), '\0');
  const ssize_t count = pread(file.get(), found.data(), found.size(), end - std::ssize(found));
  return count == std::ssize(found) && found == expected;
}

// Removes the first word from the line, and parses it.
std::optional<uint64_t> TakeHex(std::string_view& line) {
  std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(word.size() + 1, line.size()));
  if (word.starts_with("0x")) word.remove_prefix(2);
  return ParseNumber<uint64_t>(word, 16);
}

// Converts the mtime to the monotonic clock. Returns 0 if the wall clock has been set back since.
uint64_t LastWriteNs(const struct stat& status) {
  const uint64_t now_ns = NowNs();
  const uint64_t age_ns = NowNs(CLOCK_REALTIME) - ToNs(status.st_mtim);
  return age_ns < now_ns ? now_ns - age_ns : 0;
}

}  // namespace

JitNames::Function* JitNames::AddLine(PerfMap& map, std::string_view line) {
  const std::optional<uint64_t> start = TakeHex(line);
  const std::optional<uint64_t> size = TakeHex(line);
  const std::string_view name = line.substr(0, kMaxNameBytes);
  if (!start || !size || name.empty()) return nullptr;
  const uint64_t end = *start + *size;
  if (end <= *start) return nullptr;  // It is empty, or its end overflows.
  Function& function =
      functions_.emplace_back(Function{*start, end, std::string(name), map.read_ns});

  // It replaces the functions that it overlaps, the first of which may start before it.
  auto old = map.by_start.lower_bound(function.start);
  if (old != map.by_start.begin() && std::prev(old)->second->end > function.start) --old;
  while (old != map.by_start.end() && old->first < function.end) {
    function.replaced.push_back(old->second);
    old = map.by_start.erase(old);
  }
  map.by_start[function.start] = &function;
  return &function;
}

// A runtime starts its map afresh after an exec, and so does the next process with the same pid.
// This also opens a map for the first time, since the status of no file has no links.
void JitNames::ReopenIfReplaced(pid_t pid, uint64_t started_ns, PerfMap& map) const {
  const bool is_same_map = StatusOf(map.file.get()).st_nlink > 0 &&
                           HasBytesBefore(map.file, map.bytes_read, map.last_bytes);
  if (is_same_map) return;
  Fd file = OpenPerfMap(pid, rights_);
  if (!file.valid() || IsOlderThan(file, started_ns)) return;
  map.file = std::move(file);
  map.bytes_read = 0;
  map.unfinished_line.clear();
  map.last_bytes.clear();
}

bool JitNames::HasMap(pid_t pid) const {
  const auto map = maps_.find(pid);
  return map != maps_.end() && map->second.file.valid();
}

bool JitNames::HasAny(pid_t pid, const std::function<bool(const Function&)>& test) const {
  const auto map = maps_.find(pid);
  if (map == maps_.end()) return false;
  return std::ranges::any_of(map->second.by_start,
                             [&](const auto& entry) { return test(*entry.second); });
}

bool JitNames::IsReadUpTo(pid_t pid, uint64_t time_ns) const {
  const auto map = maps_.find(pid);
  return map != maps_.end() && map->second.read_ns > time_ns;
}

Task<> JitNames::Update(pid_t pid, uint64_t started_ns) {
  if (maps_.size() == kMaxPerfMaps && !maps_.contains(pid)) maps_.erase(maps_.begin());
  PerfMap& map = maps_[pid];
  const uint64_t began_ns = NowNs();
  if (map.file.valid() && IsOlderThan(map.file, started_ns)) map = {};
  ReopenIfReplaced(pid, started_ns, map);

  Function* last_line = nullptr;
  while (total_bytes_read_ < kMaxPerfMapBytes &&
         map.bytes_read < StatusOf(map.file.get()).st_size) {
    std::string block(kPerfMapBlockBytes, '\0');
    const Result<size_t> count = ReadSome(map.file.get(), block.data(), block.size());
    if (!count.ok() || *count == 0) break;
    total_bytes_read_ += *count;
    map.bytes_read += static_cast<off_t>(*count);
    map.last_bytes.append(block, 0, *count);
    if (map.last_bytes.size() > kComparedBytes)
      map.last_bytes.erase(0, map.last_bytes.size() - kComparedBytes);

    const std::string text = map.unfinished_line + block.substr(0, *count);
    const size_t last_newline = text.rfind('\n');
    const size_t finished_bytes = last_newline == std::string::npos ? 0 : last_newline + 1;
    const std::string_view finished = std::string_view(text).substr(0, finished_bytes);
    for (const std::string_view line : Split(finished, '\n')) last_line = AddLine(map, line);
    // Names are cut anyway, so an endless line need not be kept.
    map.unfinished_line = text.substr(finished_bytes, 2 * kMaxNameBytes);
    if (*count < block.size()) break;
    co_await Yield();
  }

  // The file's mtime tells when its very last line was written.
  if (last_line != nullptr && map.unfinished_line.empty()) {
    const struct stat status = StatusOf(map.file.get());
    if (status.st_size == map.bytes_read)
      last_line->written_after_ns = std::max(last_line->written_after_ns, LastWriteNs(status));
  }
  map.read_ns = began_ns;
}

const JitNames::Function* JitNames::Find(pid_t pid, uint64_t time_ns, uint64_t address) const {
  const auto map = maps_.find(pid);
  if (map == maps_.end()) return nullptr;
  const auto& by_start = map->second.by_start;
  const auto next = by_start.upper_bound(address);
  if (next == by_start.begin()) return nullptr;
  const Function* function = std::prev(next)->second;
  if (address >= function->end) return nullptr;

  // If the function is newer than the hit, go back to the one that was at this address before it.
  while (function->written_after_ns > time_ns) {
    const auto earlier = std::ranges::upper_bound(function->replaced, address, {}, &Function::end);
    if (earlier == function->replaced.end() || address < (*earlier)->start) break;
    function = *earlier;
  }
  return function;
}

}  // namespace pmud
