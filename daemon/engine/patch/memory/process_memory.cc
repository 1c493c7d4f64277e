#include "daemon/engine/patch/memory/process_memory.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/arch.h"

namespace pmud {

Result<ProcessMemory> ProcessMemory::Open(pid_t tid, Access access) {
  const std::string path = fmt::format("/proc/{}/mem", tid);
  const int flags = (access == Access::kRead ? O_RDONLY : O_RDWR) | O_CLOEXEC;
  Fd file(open(path.c_str(), flags));
  // The service may trace any process, but may not override a file's mode. So it acts as the owner.
  struct stat status {};
  if (!file.valid() && errno == EACCES && stat(path.c_str(), &status) == 0) {
    const int own_uid = setfsuid(status.st_uid);
    file = Fd(open(path.c_str(), flags));
    setfsuid(own_uid);
  }
  if (!file.valid()) return FailErrno("cannot open its memory");
  return ProcessMemory(std::move(file));
}

std::string ProcessMemory::Read(uint64_t address, size_t bytes) const {
  std::string content(bytes, '\0');
  const ssize_t count = pread(file_.get(), content.data(), bytes, static_cast<off_t>(address));
  content.resize(std::max<ssize_t>(count, 0));
  return content;
}

Result<> ProcessMemory::Write(uint64_t address, std::string_view bytes) const {
  const ssize_t count =
      pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address));
  if (count == static_cast<ssize_t>(bytes.size())) return Ok{};
  if (count >= 0) errno = EIO;
  return FailErrno("cannot write to its memory at {:#x}", address);
}

std::string PageReader::Read(uint64_t address, size_t bytes) {
  constexpr size_t kMaxPages = 4096;
  if (pages_.size() > kMaxPages) pages_.clear();
  std::string content;
  while (content.size() < bytes) {
    const uint64_t at = address + content.size();
    const auto [page, is_new] = pages_.try_emplace(at - at % PMUD_PAGE_BYTES);
    if (is_new) page->second = memory_.Read(page->first, PMUD_PAGE_BYTES);
    if (page->second.size() < PMUD_PAGE_BYTES) break;
    content.append(page->second, at % PMUD_PAGE_BYTES, bytes - content.size());
  }
  return content;
}

}  // namespace pmud
