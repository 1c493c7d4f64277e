#include "daemon/session/code_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "bpf/shared.h"
#include "common/clock.h"
#include "common/limits.h"
#include "common/process.h"

namespace pmud {
namespace {

uint64_t ToNs(const timespec& time) { return time.tv_sec * kNsPerSecond + time.tv_nsec; }

}  // namespace

Result<std::shared_ptr<CodeFile>> CodeFile::Adopt(Fd file, std::string path) {
  path.resize(std::min(path.size(), kMaxNameBytes));
  struct stat status {};
  const int flags = fcntl(file.get(), F_GETFL);
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || (flags & O_PATH) != 0 ||
      (flags & O_ACCMODE) == O_WRONLY) {
    return Fail("the descriptor for {} is not of a regular file that is open for reading", path);
  }
  return std::make_shared<CodeFile>(std::move(file), std::move(path), status);
}

Result<std::shared_ptr<CodeFile>> CodeFile::CopyVdso() {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadCodeMappings(getpid()));
  for (const Mapping& mapping : mappings) {
    if (mapping.path != "[vdso]") continue;
    Fd copy(memfd_create("vdso", MFD_CLOEXEC));
    const auto* image = reinterpret_cast<const char*>(mapping.start);
    PMUD_TRY(WriteAll(copy.get(), {image, mapping.end - mapping.start}));
    return Adopt(std::move(copy), mapping.path);
  }
  return Fail("there is no vDSO");
}

uint64_t CodeFile::id() const {
  uint64_t id = 0;
  for (const uint64_t part :
       {uint64_t{status_.st_dev}, uint64_t{status_.st_ino}, static_cast<uint64_t>(status_.st_size),
        ToNs(status_.st_mtim), ToNs(status_.st_ctim)}) {
    id = pmud_mix(id, part);
  }
  return id;
}

bool CodeFile::WasOverwritten() const {
  struct stat now {};
  return fstat(fd(), &now) != 0 || now.st_size != status_.st_size ||
         ToNs(now.st_mtim) != ToNs(status_.st_mtim);
}

bool CodeFile::IsNewerThan(uint64_t monotonic_ns) const {
  // A write sets both times. Renaming sets only one, and a wrong clock puts them in the future.
  const uint64_t written_ns = std::min(ToNs(status_.st_mtim), ToNs(status_.st_ctim));
  const uint64_t now_ns = NowNs(CLOCK_REALTIME);
  return written_ns <= now_ns && now_ns - written_ns < NowNs() - monotonic_ns;
}

}  // namespace pmud
