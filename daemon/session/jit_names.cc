#include "daemon/session/jit_names.h"

#include <sys/stat.h>

#include <unistd.h>

#include <array>

#include "common/limits.h"
#include "common/process.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxBytes = size_t{256} << 20;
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

}  // namespace

// START SIZE NAME
void JitNames::Map::AddLine(std::string_view line) {
  const std::optional<uint64_t> start = TakeHex(line);
  const std::optional<uint64_t> size = TakeHex(line);
  if (!start || !size || *start + *size <= *start || line.empty()) return;
  auto first = by_start.lower_bound(*start);
  if (first != by_start.begin() && std::prev(first)->second.end > *start) --first;
  by_start.erase(first, by_start.lower_bound(*start + *size));
  by_start[*start] = {*start, *start + *size, std::string(line.substr(0, kMaxNameBytes))};
}

void JitNames::Update(pid_t pid, const Rights& rights) {
  if (maps_.size() == kMaxProcesses && !maps_.contains(pid)) maps_.erase(maps_.begin());
  Map& map = maps_[pid];
  if (!map.file.valid()) map.file = OpenMap(pid, rights);
  std::array<char, 65536> buffer{};
  while (map.file.valid() && bytes_read_ < kMaxBytes) {
    const Result<size_t> count = ReadSome(map.file.get(), buffer.data(), buffer.size());
    if (!count.ok() || *count == 0) return;
    bytes_read_ += *count;
    std::string& text = map.unfinished_line.append(buffer.data(), *count);
    const size_t whole = text.rfind('\n') + 1;
    for (const std::string_view line : Split(std::string_view(text).substr(0, whole), '\n'))
      map.AddLine(line);
    text = text.substr(whole, 2 * kMaxNameBytes);
  }
}

const JitNames::Function* JitNames::Find(pid_t pid, uint64_t address) const {
  const auto map = maps_.find(pid);
  if (map == maps_.end()) return nullptr;
  const auto next = map->second.by_start.upper_bound(address);
  return next == map->second.by_start.begin() || address >= std::prev(next)->second.end
             ? nullptr
             : &std::prev(next)->second;
}

}  // namespace pmud
