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
  constexpr std::array kExtensions{"cl", "bin", "spv", "cl.cut", "bin.cut", "spv.cut", "options"};
  if (folder_.empty()) return {};
  // The folder may have files from an earlier run.
  for (;;) {
    const uint32_t number = next_number_of_pid_[pid]++;
    std::string stem = fmt::format("{}-{}", pid, number);
    const auto is_taken = [&](const char* extension) {
      return access(fmt::format("{}/{}.{}", folder_, stem, extension).c_str(), F_OK) == 0;
    };
    if (std::ranges::none_of(kExtensions, is_taken)) return stem;
  }
}

std::string ProgramDump::Save(const std::string& stem, std::string_view extension,
                              std::string_view content) {
  if (stem.empty() || !status_.ok()) return {};
  std::string name = fmt::format("{}.{}", stem, extension);
  const uint32_t uses = ++uses_of_name_[name];
  if (uses > 1) name = fmt::format("{}.{}.{}", stem, uses, extension);
  const std::string path = folder_ + '/' + name;
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.valid()) {
    status_ = FailErrno("cannot write {}", path);
    return {};
  }
  status_ = WriteAll(file.get(), content).Context(path);
  if (status_.ok()) return name;
  unlink(path.c_str());
  return {};
}

}  // namespace pmud
