#include "symbolizer/elf/debug_files.h"

#include <elfutils/libdwelf.h>

#include <filesystem>

#include "common/limits.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr std::string_view kDebugRoot = "/usr/lib/debug";

std::string PathByBuildId(std::string_view id) {
  return fmt::format("{}/.build-id/{}/{}.debug", kDebugRoot, Hex(id.substr(0, 1)),
                     Hex(id.substr(1)));
}

bool HasDwarf(const ElfFile& file) {
  return file.FindSection(".debug_info") != nullptr || file.FindSection(".zdebug_info") != nullptr;
}

}  // namespace

bool DebugFiles::has_dwarf() const { return HasDwarf(with_dwarf()); }
bool DebugFiles::NeedsSeparate() const { return !separate_ && !HasDwarf(module_); }

std::optional<UnreadDebugInfo> DebugFiles::RefusedFile() const {
  if (!NeedsSeparate() || refusal_.empty()) return std::nullopt;
  return UnreadDebugInfo{refusal_, "Install the debug file of this build."};
}

std::optional<UnreadDebugInfo> DebugFiles::MissingSharedFile() const {
  if (with_dwarf().FindSection(".debug_sup") != nullptr) {
    return UnreadDebugInfo{"a part of it is in a supplementary file, which pmud cannot read",
                           "Run dwz without --dwarf-5."};
  }
  const std::optional<SharedLink> link = LinkToMissingSharedFile();
  if (!link) return std::nullopt;
  return UnreadDebugInfo{
      fmt::format("dwz moved a part of it to {}, which is missing or from another build",
                  link->path.substr(0, kMaxNameBytes)),
      "Install that file."};
}

std::optional<DebugFiles::SharedLink> DebugFiles::LinkToMissingSharedFile() const {
  if (shared_) return std::nullopt;
  const Elf_Data* data = elf_getdata(with_dwarf().FindSection(".gnu_debugaltlink"), nullptr);
  if (data == nullptr || data->d_buf == nullptr) return std::nullopt;
  // The section holds a path, a NUL and a build ID.
  constexpr size_t kMinBuildIdBytes = 2;
  const std::string_view link(static_cast<const char*>(data->d_buf), data->d_size);
  const size_t nul = link.find('\0');
  if (nul == std::string_view::npos) return std::nullopt;
  const SharedLink parsed{.path = link.substr(0, nul), .build_id = link.substr(nul + 1)};
  if (parsed.build_id.size() < kMinBuildIdBytes) return std::nullopt;
  return parsed;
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
  } else if (const std::optional<SharedLink> link = LinkToMissingSharedFile()) {
    paths.push_back(PathByBuildId(link->build_id));
    paths.push_back(directory / link->path);
  }
  return paths;
}

std::string_view DebugFiles::WantedBuildId() const {
  if (NeedsSeparate()) return module_.BuildId();
  return LinkToMissingSharedFile().value_or(SharedLink()).build_id;
}

bool DebugFiles::BelongsToModule(const ElfFile& debug_file) const {
  if (!module_.BuildId().empty()) return module_.BuildId() == debug_file.BuildId();
  GElf_Word crc = 0;
  const bool has_link = dwelf_elf_gnu_debuglink(module_.get(), &crc) != nullptr;
  return has_link && crc == debug_file.Crc32();
}

Result<> DebugFiles::Add(Fd file, std::string_view path) {
  Result<ElfFile> opened = ElfFile::Open(std::move(file), path, ElfFile::Purpose::kDebugInfo);
  if (!opened.ok()) return Refuse(path, "is damaged or for another processor");
  ElfFile& elf = *opened;
  if (NeedsSeparate()) {
    // A debuglink may name the stripped file itself.
    if (elf.FindSection(".gnu_debuglink") != nullptr && !HasDwarf(elf))
      return Fail("{} is stripped too", path);
    if (BelongsToModule(elf)) {
      separate_ = std::move(elf);
      path_ = path;
      return Ok{};
    }
  } else if (const auto link = LinkToMissingSharedFile(); link && link->build_id == elf.BuildId()) {
    shared_ = std::move(elf);
    return Ok{};
  }
  const bool has_sections = elf_nextscn(elf.get(), nullptr) != nullptr;
  return Refuse(path, has_sections ? "is from another build" : "is cut short or damaged");
}

Error DebugFiles::Refuse(std::string_view path, std::string_view why) {
  // A file that the client fetched from debuginfod is passed under the module's own path.
  Error error = path == path_ ? Fail("the debug file that was fetched for it {}", why)
                              : Fail("{} {}", path.substr(0, kMaxNameBytes), why);
  if (refusal_.empty()) refusal_ = error.message;
  return error;
}

}  // namespace pmud
