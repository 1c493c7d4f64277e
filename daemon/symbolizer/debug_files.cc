#include "daemon/symbolizer/debug_files.h"

#include <elfutils/libdwelf.h>

#include <filesystem>

#include "common/text.h"

namespace pmud {
namespace {

constexpr std::string_view kDebugRoot = "/usr/lib/debug";

std::string PathByBuildId(std::string_view id) {
  return fmt::format("{}/.build-id/{}/{}.debug", kDebugRoot, Hex(id.substr(0, 1)),
                     Hex(id.substr(1)));
}

}  // namespace

bool DebugFiles::NeedsSeparate() const {
  return !separate_ && module_.FindSection(".debug_info") == nullptr &&
         module_.FindSection(".zdebug_info") == nullptr;
}

std::optional<DebugFiles::SharedLink> DebugFiles::MissingShared() const {
  if (shared_) return std::nullopt;
  const Elf_Data* data = elf_getdata(with_dwarf().FindSection(".gnu_debugaltlink"), nullptr);
  if (data == nullptr || data->d_buf == nullptr) return std::nullopt;
  const std::string_view link(static_cast<const char*>(data->d_buf), data->d_size);
  const size_t end = link.find('\0');
  if (end == std::string_view::npos || link.size() < end + 3) return std::nullopt;
  return SharedLink{link.substr(0, end), link.substr(end + 1)};
}

std::vector<std::string> DebugFiles::WantedPaths() const {
  const std::filesystem::path directory = std::filesystem::path(path_).parent_path();
  std::vector<std::string> paths;
  if (NeedsSeparate()) {
    if (!module_.BuildId().empty()) paths.push_back(PathByBuildId(module_.BuildId()));
    GElf_Word crc = 0;
    if (const char* link = dwelf_elf_gnu_debuglink(module_.get(), &crc)) {
      const std::string_view name = BaseName(link);
      paths.push_back(directory / name);
      paths.push_back(directory / ".debug" / name);
      paths.push_back(kDebugRoot / directory.relative_path() / name);
    }
  } else if (const std::optional<SharedLink> link = MissingShared()) {
    paths.push_back(PathByBuildId(link->build_id));
    paths.push_back(directory / link->path);
  }
  return paths;
}

std::string_view DebugFiles::WantedBuildId() const {
  return NeedsSeparate() ? module_.BuildId() : MissingShared().value_or(SharedLink()).build_id;
}

Result<> DebugFiles::Add(Fd file, std::string_view path) {
  PMUD_ASSIGN(ElfFile elf, ElfFile::Open(std::move(file), path, ElfFile::Purpose::kDebugInfo));
  if (NeedsSeparate()) {
    GElf_Word crc = 0;
    const bool belongs =
        module_.BuildId().empty()
            ? dwelf_elf_gnu_debuglink(module_.get(), &crc) != nullptr && crc == elf.Crc32()
            : module_.BuildId() == elf.BuildId();
    // A debuglink may name the stripped file itself.
    if (belongs && elf.FindSection(".gnu_debuglink") == nullptr) {
      separate_ = std::move(elf);
      path_ = path;
      return Ok{};
    }
  } else if (const auto link = MissingShared(); link && link->build_id == elf.BuildId()) {
    shared_ = std::move(elf);
    return Ok{};
  }
  return Fail("{} is from another build", path);
}

}  // namespace pmud
