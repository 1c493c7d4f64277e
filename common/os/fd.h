// A file descriptor that closes itself, and simple ways to open, read and write files:
//
//   PMUD_ASSIGN(const Fd file, OpenRegularFile(path));
//   PMUD_ASSIGN(const std::string content, ReadAll(file.get()));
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
    const int taken = other.Release();
    const Fd closes_old(fd_);
    fd_ = taken;
    return *this;
  }
  ~Fd();  // It leaves errno as it was.

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

Result<Fd> Duplicate(int fd);

// Makes a connected pair of Unix stream sockets.
Result<std::pair<Fd, Fd>> MakeSocketPair();

// Opens a file for reading. It refuses directories, FIFOs and devices without opening them, because
// opening one may block or have side effects.
Result<Fd> OpenRegularFile(const std::string& path);

// Returns a path by which this process reaches exactly the file behind `fd`.
std::string PathToDescriptor(int fd);

// Reads once, and returns 0 at the end of the input.
Result<size_t> ReadSome(int fd, char* buffer, size_t size);
Result<std::string> ReadAll(int fd);
Result<std::string> ReadFile(const std::string& path);
Result<> WriteAll(int fd, std::string_view bytes);

// It does not change the file's position.
bool FileStartsWith(int fd, std::string_view magic);
inline constexpr std::string_view kElfMagic = "\177ELF";

// Waits up to `timeout_ms` for input, or for ever if that is -1. Returns whether there is some.
bool IsReadable(int fd, int timeout_ms = 0);

// Raises the soft limit on descriptors to the hard one.
void AllowManyDescriptors();

}  // namespace pmud
