#include "daemon/files/code_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/process.h"
#include "daemon/files/file_status.h"
#include "daemon/files/file_version.h"

namespace pmud {

Result<std::shared_ptr<CodeFile>> CodeFile::Adopt(Fd file, std::string path) {
  path.resize(std::min(path.size(), kMaxNameBytes));
  const struct stat status = StatusOf(file.get());
  const int flags = fcntl(file.get(), F_GETFL);
  // An O_PATH descriptor can be had without the right to read the file.
  const bool is_open_for_reading = (flags & O_PATH) == 0 && (flags & O_ACCMODE) != O_WRONLY;
  if (!S_ISREG(status.st_mode) || !is_open_for_reading) {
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
  size_t id = 0;
  boost::hash_combine(id, version_.st_dev);
  boost::hash_combine(id, version_.st_ino);
  boost::hash_combine(id, version_.st_size);
  boost::hash_combine(id, ToNs(version_.st_mtim));
  boost::hash_combine(id, ToNs(version_.st_ctim));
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
  // A write sets both times, whereas renaming sets only one.
  const uint64_t written_ns = std::min(ToNs(version_.st_mtim), ToNs(version_.st_ctim));
  const uint64_t now_ns = NowNs(CLOCK_REALTIME);
  if (written_ns > now_ns) return false;  // The file's times come from a wrong clock.
  const uint64_t content_age_ns = now_ns - written_ns;
  return content_age_ns < NowNs() - monotonic_ns;
}

}  // namespace pmud
