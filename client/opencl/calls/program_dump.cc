#include "client/opencl/calls/program_dump.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/os/fd.h"

namespace pmud {

Result<> PrepareDumpFolder(const std::string& folder) {
  if (folder.empty()) return Ok{};
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) == 0) return Ok{};
  return Fail("cannot write to {}: {}. Choose another folder for --dump.", folder,
              error ? error.message() : ErrnoText(errno));
}

std::string ProgramDump::NextStem(uint32_t pid) {
  constexpr std::array kEndings{"cl", "bin", "spv", "cl.cut", "bin.cut", "spv.cut", "options"};
  while (!folder_.empty()) {
    std::string stem = fmt::format("{}-{}", pid, next_numbers_[pid]++);
    const auto is_taken = [&](const char* ending) {
      return access(fmt::format("{}/{}.{}", folder_, stem, ending).c_str(), F_OK) == 0;
    };
    if (std::ranges::none_of(kEndings, is_taken)) return stem;
  }
  return {};
}

std::string ProgramDump::Save(const std::string& stem, std::string_view ending,
                              std::string_view content) {
  if (stem.empty() || !status_.ok()) return {};
  std::string name = fmt::format("{}.{}", stem, ending);
  if (const uint32_t copy = ++copies_[name]; copy > 1)
    name = fmt::format("{}.{}.{}", stem, copy, ending);
  const std::string path = folder_ + '/' + name;
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  status_ = file.valid() ? WriteAll(file.get(), content).Context(path)
                         : FailErrno("cannot write {}", path);
  if (status_.ok()) return name;
  if (file.valid()) unlink(path.c_str());
  return {};
}

}  // namespace pmud
