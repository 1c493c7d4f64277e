// The files that hold a module's debug info, when the module does not. This says where they may
// be; the daemon opens them, and each is accepted only if it really belongs to the module.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"
#include "symbolizer/elf/elf_file.h"

namespace pmud {

// Debug info that exists and was not read.
struct UnreadDebugInfo {
  std::string cause;  // a clause
  std::string fix;    // a sentence
};

class DebugFiles {
 public:
  DebugFiles(const ElfFile& module, std::string path) : module_(module), path_(std::move(path)) {}

  // Where the next missing file may be, best first.
  std::vector<std::string> WantedPaths() const;
  std::string_view WantedBuildId() const;
  Result<> Add(Fd file, std::string_view path);

  // Each may be null.
  const ElfFile* separate() const { return separate_ ? &*separate_ : nullptr; }
  const ElfFile* shared() const { return shared_ ? &*shared_ : nullptr; }

  const ElfFile& with_dwarf() const { return separate_ ? *separate_ : module_; }
  bool has_dwarf() const;

  // Debug info that is missing because of a file: one that was found and does not belong to the
  // module, or the shared one that the rest of it refers to.
  std::optional<UnreadDebugInfo> RefusedFile() const;
  std::optional<UnreadDebugInfo> MissingSharedFile() const;
  // Before a new search, since the refused file may have been removed.
  void ForgetRefusedFile() { refusal_.clear(); }

 private:
  struct SharedLink {
    std::string_view path;
    std::string_view build_id;
  };

  bool NeedsSeparate() const;
  Error Refuse(std::string_view path, std::string_view why);
  std::optional<SharedLink> MissingShared() const;

  const ElfFile& module_;
  std::string path_;  // of the file that with_dwarf() returns
  std::optional<ElfFile> separate_;
  std::optional<ElfFile> shared_;
  std::string refusal_;  // of the first file that Add did not take
};

}  // namespace pmud
