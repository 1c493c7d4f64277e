#include "daemon/capture/write_guard.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace pmud {
namespace {

timespec ModifiedAt(const Fd& file) {
  struct stat status {};
  fstat(file.get(), &status);
  return status.st_mtim;
}

}  // namespace

// Opened anew, because a lease lasts until every copy of its descriptor is closed.
WriteGuard::WriteGuard(int file, const Rights& rights) {
  const auto take_lease = [&]() -> Result<> {
    file_ = Fd(open(PathToDescriptor(file).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    return fcntl(file_.get(), F_SETLEASE, F_RDLCK) == 0 ? Result<>(Ok{}) : Error{};
  };
  has_lease_ = rights.As(take_lease).ok();
  if (!file_.valid()) file_ = Fd(fcntl(file, F_DUPFD_CLOEXEC, 0));
  modified_ = ModifiedAt(file_);
}

bool WriteGuard::HasWriter() const {
  if (has_lease_) return fcntl(file_.get(), F_GETLEASE) != F_RDLCK;
  const timespec now = ModifiedAt(file_);
  return now.tv_sec != modified_.tv_sec || now.tv_nsec != modified_.tv_nsec;
}

}  // namespace pmud
