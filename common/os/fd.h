// A descriptor that closes itself, and the few whole-file operations built on one.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "common/result.h"

namespace pmud {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    const Fd old(std::exchange(fd_, other.Release()));
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

Result<Fd> Duplicate(int fd);

// A connected pair of Unix stream sockets.
Result<std::pair<Fd, Fd>> MakeSocketPair();

// Refuses directories, FIFOs and devices without opening them, since that may block or act.
Result<Fd> OpenRegularFile(const std::string& path);

// A path by which this process reaches exactly the file behind `fd`.
std::string PathToDescriptor(int fd);

// Reads once, and returns 0 at the end of the input.
Result<size_t> ReadSome(int fd, char* buffer, size_t size);
Result<std::string> ReadAll(int fd);
Result<std::string> ReadFile(const std::string& path);
Result<> WriteAll(int fd, std::string_view bytes);

// Leaves the file's position alone.
bool FileStartsWith(int fd, std::string_view magic);
inline constexpr std::string_view kElfMagic = "\177ELF";

// Whether a read would return at once, after waiting up to `timeout_ms` (-1: for ever).
bool IsReadable(int fd, int timeout_ms = 0);

// Raises the soft limit on descriptors to the hard one.
void AllowManyDescriptors();

}  // namespace pmud
