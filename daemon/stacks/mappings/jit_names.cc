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

constexpr size_t kMaxBytes = size_t{256} << 20;
constexpr size_t kBlockBytes = size_t{64} << 10;
constexpr size_t kMaxProcesses = 1024;

// The name is the target's to plant, so no link is followed, and the file must be its user's.
Fd OpenMap(pid_t pid, const Rights& rights) {
  const Result<std::string> pids = ReadStatusField(pid, "NSpid");
  const bool is_alive = pids.ok() && !HasExited(pid);
  const std::string path = fmt::format(
      "/tmp/perf-{}.map", is_alive ? pids->substr(pids->rfind('\t') + 1) : std::to_string(pid));
  Result<Fd> map =
      rights.As([&] { return OpenInRootOf(is_alive ? pid : getpid(), path, Links::kRefuse); });
  struct stat file {};
  struct stat process {};
  if (!map.ok() || fstat(map->get(), &file) != 0 ||
      (is_alive && file.st_uid != 0 && stat(fmt::format("/proc/{}", pid).c_str(), &process) == 0 &&
       file.st_uid != process.st_uid)) {
    return {};
  }
  return *std::move(map);
}

std::optional<uint64_t> TakeHex(std::string_view& line) {
  std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(word.size() + 1, line.size()));
  if (word.starts_with("0x")) word.remove_prefix(2);
  return ParseNumber<uint64_t>(word, 16);
}

// 0 if the clock has been set back since.
uint64_t LastWriteNs(const struct stat& status) {
  const uint64_t now_ns = NowNs();
  const uint64_t age_ns = NowNs(CLOCK_REALTIME) - ToNs(status.st_mtim);
  return age_ns < now_ns ? now_ns - age_ns : 0;
}

}  // namespace

// START SIZE NAME
JitNames::Function* JitNames::AddLine(Map& map, std::string_view line) {
  const std::optional<uint64_t> start = TakeHex(line);
  const std::optional<uint64_t> size = TakeHex(line);
  if (!start || !size || *start + *size <= *start || line.empty()) return nullptr;
  Function& function = functions_.emplace_back(
      Function{*start, *start + *size, std::string(line.substr(0, kMaxNameBytes)), map.read_ns});
  auto old = map.by_start.lower_bound(function.start);
  if (old != map.by_start.begin() && std::prev(old)->second->end > function.start) --old;
  for (; old != map.by_start.end() && old->first < function.end; old = map.by_start.erase(old))
    function.replaced.push_back(old->second);
  map.by_start[function.start] = &function;
  return &function;
}

// A runtime starts its map afresh after an exec, and so does the next process with the same pid.
void JitNames::Open(pid_t pid, Map& map) const {
  const struct stat status = StatusOf(map.file.get());
  if (status.st_nlink > 0 && status.st_size >= map.bytes_read) return;
  Fd file = OpenMap(pid, rights_);
  if (!file.valid()) return;
  map.file = std::move(file);
  map.bytes_read = 0;
  map.unfinished_line.clear();
}

bool JitNames::IsReadUpTo(pid_t pid, uint64_t time_ns) const {
  const auto map = maps_.find(pid);
  return map != maps_.end() && map->second.read_ns > time_ns;
}

Task<> JitNames::Update(pid_t pid) {
  if (maps_.size() == kMaxProcesses && !maps_.contains(pid)) maps_.erase(maps_.begin());
  Map& map = maps_[pid];
  const uint64_t began_ns = NowNs();
  Open(pid, map);
  Function* last = nullptr;
  while (bytes_read_ < kMaxBytes && map.bytes_read < StatusOf(map.file.get()).st_size) {
    std::string block(kBlockBytes, '\0');
    const Result<size_t> count = ReadSome(map.file.get(), block.data(), block.size());
    if (!count.ok() || *count == 0) break;
    bytes_read_ += *count;
    map.bytes_read += static_cast<off_t>(*count);
    std::string& text = map.unfinished_line.append(block, 0, *count);
    const size_t whole = text.rfind('\n') + 1;
    for (const std::string_view line : Split(std::string_view(text).substr(0, whole), '\n'))
      last = AddLine(map, line);
    text = text.substr(whole, 2 * kMaxNameBytes);
    if (*count < block.size()) break;
    co_await Yield();
  }
  // The file's time is that of its last line.
  if (last != nullptr && map.unfinished_line.empty()) {
    const struct stat status = StatusOf(map.file.get());
    if (status.st_size == map.bytes_read)
      last->written_after_ns = std::max(last->written_after_ns, LastWriteNs(status));
  }
  map.read_ns = began_ns;
}

const JitNames::Function* JitNames::Find(pid_t pid, uint64_t time_ns, uint64_t address) const {
  const auto map = maps_.find(pid);
  if (map == maps_.end()) return nullptr;
  const auto next = map->second.by_start.upper_bound(address);
  if (next == map->second.by_start.begin() || address >= std::prev(next)->second->end)
    return nullptr;
  const Function* function = std::prev(next)->second;
  while (function->written_after_ns > time_ns) {
    const auto earlier = std::ranges::upper_bound(function->replaced, address, {}, &Function::end);
    if (earlier == function->replaced.end() || address < (*earlier)->start) break;
    function = *earlier;
  }
  return function;
}

}  // namespace pmud
