// Reads and writes another process's memory, even where the process itself may not write.
//
// It stays bound to the address space that it was opened for. After an exec, or once the last
// thread has gone, there is nothing more to read.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/bytes.h"
#include "common/os/fd.h"

namespace pmud {

class ProcessMemory {
 public:
  enum class Access { kRead, kReadAndWrite };
  static Result<ProcessMemory> Open(pid_t tid, Access access);

  // The result is shorter if the memory ends.
  std::string Read(uint64_t address, size_t bytes) const;
  Result<> Write(uint64_t address, std::string_view bytes) const;

  template <typename T>
  std::optional<T> ReadAs(uint64_t address) const {
    const std::string bytes = Read(address, sizeof(T));
    if (bytes.size() < sizeof(T)) return std::nullopt;
    return Load<T>(bytes.data());
  }

  // The result is shorter if the memory ends.
  template <typename T>
  std::vector<T> ReadArray(uint64_t address, size_t count) const {
    const std::string bytes = Read(address, count * sizeof(T));
    std::vector<T> entries(bytes.size() / sizeof(T));
    for (size_t i = 0; i < entries.size(); ++i) entries[i] = Load<T>(&bytes[i * sizeof(T)]);
    return entries;
  }

  template <typename T>
  Result<> WriteAs(uint64_t address, const T& value) const {
    return Write(address, {reinterpret_cast<const char*>(&value), sizeof value});
  }

 private:
  explicit ProcessMemory(Fd file) : file_(std::move(file)) {}

  Fd file_;
};

// For many small reads close together. It reads each page only once.
class PageReader {
 public:
  explicit PageReader(const ProcessMemory& memory) : memory_(memory) {}

  std::string Read(uint64_t address, size_t bytes);

 private:
  const ProcessMemory& memory_;
  std::map<uint64_t, std::string> pages_;
};

}  // namespace pmud
