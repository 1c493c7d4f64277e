#include "daemon/plan/review/running_code.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "common/os/copied_code.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

// What the kernel writes into a process for a probe, such as another session's. That is no patch.
#ifdef __aarch64__
constexpr std::string_view kBreakpoint{"\xa0\x00\x20\xd4", 4};
#else
constexpr std::string_view kBreakpoint = "\xcc";
#endif

// This bounds the memory that is spent on a process that has rewritten all of its code.
constexpr size_t kMaxChangedBytes = size_t{1} << 20;

// Takes an entry of /proc/PID/pagemap. A write turns a file's page into an anonymous copy.
bool WasWritten(uint64_t entry) {
  constexpr uint64_t kPresent = uint64_t{1} << 63;
  constexpr uint64_t kSwapped = uint64_t{1} << 62;
  constexpr uint64_t kOfFile = uint64_t{1} << 61;
  return (entry & (kPresent | kSwapped)) != 0 && (entry & kOfFile) == 0;
}

std::string ReadAt(int fd, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = pread(fd, bytes.data(), size, static_cast<off_t>(offset));
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

Fd OpenProcFile(pid_t pid, const char* name, const Rights& rights) {
  const std::string path = fmt::format("/proc/{}/task/{}/{}", pid, LiveThreadOf(pid), name);
  Result<Fd> opened = rights.As([&] { return OpenRegularFile(path); });
  return opened.ok() ? *std::move(opened) : Fd();
}

}  // namespace

RunningCode::RunningCode(const CodeFile& file, const std::vector<pid_t>& pids,
                         const Rights& rights) {
  for (const pid_t pid : pids) AddProcess(file, pid, rights);
}

void RunningCode::AddProcess(const CodeFile& file, pid_t pid, const Rights& rights) {
  const Result<std::vector<Mapping>> mappings = rights.As([&] { return ReadMappings(pid); });
  if (!mappings.ok()) return;
  const uint64_t inode = StatusOf(file.fd()).st_ino;
  const auto is_of_file = [&](const Mapping& mapping) {
    return mapping.inode == inode && IsFileOf(file.fd(), mapping);
  };

  std::vector<Mapping> code;
  for (const Mapping& mapping : *mappings) {
    if (mapping.is_code && is_of_file(mapping)) code.push_back(mapping);
  }
  if (!code.empty()) patched_by_pmud_ = DisplacedCode(pid, *mappings);
  for (const Mapping& mapping : code) CompareWithFile(file, pid, mapping, rights);
  const bool has_copy = std::ranges::any_of(FilesWithCopiedCode(*mappings), is_of_file);
  if (has_copy || std::ranges::any_of(code, &Mapping::is_writable_or_shared))
    processes_[pid] = {std::move(code), has_copy};
}

void RunningCode::CompareWithFile(const CodeFile& file, pid_t pid, const Mapping& code,
                                  const Rights& rights) {
  const auto page_bytes = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const Fd pagemap = OpenProcFile(pid, "pagemap", rights);
  const Fd memory = OpenProcFile(pid, "mem", rights);
  // The mapping may reach past the end of the file.
  const uint64_t file_bytes = StatusOf(file.fd()).st_size;
  const uint64_t bytes_to_file_end = file_bytes - std::min(file_bytes, code.file_offset);
  const uint64_t mapped_bytes = std::min(code.end - code.start, bytes_to_file_end);

  std::vector<uint64_t> entries((mapped_bytes + page_bytes - 1) / page_bytes);
  const auto first_entry = static_cast<off_t>(code.start / page_bytes * sizeof(uint64_t));
  if (pread(pagemap.get(), entries.data(), entries.size() * sizeof(uint64_t), first_entry) < 0)
    return;

  for (size_t page = 0; page < entries.size() && changed_bytes_.size() < kMaxChangedBytes; ++page) {
    if (!WasWritten(entries[page])) continue;
    const uint64_t offset = code.file_offset + page * page_bytes;
    const std::string running = ReadAt(memory.get(), code.start + page * page_bytes, page_bytes);
    const std::string stored = ReadAt(file.fd(), offset, page_bytes);
    ComparePage(pid, code.start + page * page_bytes, offset, running, stored);
  }
}

void RunningCode::ComparePage(pid_t pid, uint64_t address, uint64_t file_offset,
                              std::string_view running, std::string_view stored) {
  const size_t unit = kBreakpoint.size();
  for (size_t at = 0; at + unit <= std::min(running.size(), stored.size()); at += unit) {
    const std::string_view in_memory = running.substr(at, unit);
    if (in_memory == stored.substr(at, unit) || in_memory == kBreakpoint) continue;
    if (!patched_by_pmud_.Contains(address + at)) changed_bytes_.emplace(file_offset + at, pid);
  }
}

std::optional<pid_t> RunningCode::WhoChanged(uint64_t first, uint64_t last) const {
  const auto found = changed_bytes_.lower_bound(first);
  if (found == changed_bytes_.end() || found->first > last) return std::nullopt;
  return found->second;
}

std::map<pid_t, std::string_view> RunningCode::OutOfReach(uint64_t offset) const {
  const auto has_offset = [offset](const Mapping& code) {
    return offset >= code.file_offset && offset - code.file_offset < code.end - code.start;
  };
  std::map<pid_t, std::string_view> reasons;
  for (const auto& [pid, process] : processes_) {
    const auto code = std::ranges::find_if(process.code, has_offset);
    const bool is_mapped = code != process.code.end();
    if (!is_mapped && process.has_copy) {
      reasons[pid] = "runs a copy of that code, as a program does that moves it to huge pages";
    } else if (is_mapped && code->is_writable_or_shared) {
      reasons[pid] = "has that code in writable or shared memory";
    }
  }
  return reasons;
}

}  // namespace pmud
