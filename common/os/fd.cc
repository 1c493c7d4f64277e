#include "common/os/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace pmud {

Fd::~Fd() {
  if (fd_ < 0) return;
  const int saved = errno;
  close(fd_);
  errno = saved;
}

Result<Fd> Duplicate(int fd) {
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return FailErrno("cannot duplicate a descriptor");
  return copy;
}

Result<std::pair<Fd, Fd>> MakeSocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return FailErrno("cannot make a socket pair");
  }
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

Result<Fd> OpenRegularFile(const std::string& path) {
  const Fd handle(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!handle.valid() || fstat(handle.get(), &status) != 0)
    return FailErrno("cannot open {}", path);
  if (!S_ISREG(status.st_mode)) {
    return Fail("{} is {}", path, S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
  }
  Fd file(open(PathToDescriptor(handle.get()).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.valid()) return FailErrno("cannot open {}", path);
  return file;
}

std::string PathToDescriptor(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

Result<size_t> ReadSome(int fd, char* buffer, size_t size) {
  const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer, size));
  if (count < 0) return FailErrno("cannot read");
  return static_cast<size_t>(count);
}

Result<std::string> ReadAll(int fd) {
  std::string content;
  std::array<char, 16384> block{};
  for (;;) {
    PMUD_ASSIGN(const size_t count, ReadSome(fd, block.data(), block.size()));
    if (count == 0) return content;
    content.append(block.data(), count);
  }
}

Result<std::string> ReadFile(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return FailErrno("cannot open {}", path);
  return ReadAll(file.get()).Context(path);
}

Result<> WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {  // Another user of the descriptor has made it non-blocking.
      pollfd wait{fd, POLLOUT, 0};
      poll(&wait, 1, -1);
    } else {
      return FailErrno("cannot write");
    }
  }
  return Ok{};
}

bool FileStartsWith(int fd, std::string_view magic) {
  std::string start(magic.size(), '\0');
  const ssize_t count = pread(fd, start.data(), start.size(), 0);
  return count == std::ssize(start) && start == magic;
}

bool IsReadable(int fd, int timeout_ms) {
  pollfd wait{fd, POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&wait, 1, timeout_ms)) > 0;
}

void AllowManyDescriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace pmud
