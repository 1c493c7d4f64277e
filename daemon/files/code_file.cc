#include "daemon/files/code_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "abi/hash.h"
#include "common/clock.h"
#include "common/limits.h"
#include "common/os/process.h"
#include "daemon/engine/leases/overwrite_watch.h"
#include "daemon/files/file_status.h"

namespace pmud {

Result<std::shared_ptr<CodeFile>> CodeFile::Adopt(Fd file, std::string path) {
  path.resize(std::min(path.size(), kMaxNameBytes));
  struct stat status {};
  const int flags = fcntl(file.get(), F_GETFL);
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || (flags & O_PATH) != 0 ||
      (flags & O_ACCMODE) == O_WRONLY) {
    return Fail("the descriptor for {} is not of a regular file that is open for reading", path);
  }
  const struct stat version = VersionOf(file.get());
  return std::make_shared<CodeFile>(std::move(file), std::move(path), status, version);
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
       {uint64_t{version_.st_dev}, uint64_t{version_.st_ino},
        static_cast<uint64_t>(version_.st_size), ToNs(version_.st_mtim), ToNs(version_.st_ctim)}) {
    id = pmud_mix(id, part);
  }
  return id;
}

bool CodeFile::WasOverwritten() const {
  return LooksWritten(status_, StatusOf(fd())) && LooksWritten(version_, VersionOf(fd()));
}

bool CodeFile::WasRemoved() const { return status_.st_nlink > 0 && StatusOf(fd()).st_nlink == 0; }

bool CodeFile::CheckForOverwrite() {
  const struct stat now = StatusOf(fd());
  if (!LooksWritten(status_, now)) return false;
  if (LooksWritten(version_, VersionOf(fd()))) return true;
  status_ = now;
  notes_.was_touched = true;
  return false;
}

bool CodeFile::IsNewerThan(uint64_t monotonic_ns) const {
  // A write sets both times. Renaming sets only one, and a wrong clock puts them in the future.
  const uint64_t written_ns = std::min(ToNs(version_.st_mtim), ToNs(version_.st_ctim));
  const uint64_t now_ns = NowNs(CLOCK_REALTIME);
  return written_ns <= now_ns && now_ns - written_ns < NowNs() - monotonic_ns;
}

}  // namespace pmud
