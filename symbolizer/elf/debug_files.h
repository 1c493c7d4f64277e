// Finds the files that hold a module's debug info, when the module itself does not.
//
// There may be two: a separate debug file, and a file into which dwz has moved what several debug
// files share. The symbolizer cannot open files, so it takes turns with the daemon:
//
//   1. WantedPaths() says where the next missing file may be.
//   2. The daemon opens one of those, and passes the descriptor.
//   3. Add() takes the file, but only if its build ID or its checksum shows that it belongs.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"
#include "symbolizer/elf/elf_file.h"

namespace pmud {

// Tells the user of debug info that exists and was not read.
struct UnreadDebugInfo {
  std::string cause;  // A clause.
  std::string fix;    // A sentence.
};

class DebugFiles {
 public:
  DebugFiles(const ElfFile& module, std::string path) : module_(module), path_(std::move(path)) {}

  // Where the next missing file may be, best first.
  std::vector<std::string> WantedPaths() const;
  std::string_view WantedBuildId() const;
  Result<> Add(Fd file, std::string_view path);

  // Each is null until such a file has been added.
  const ElfFile* separate() const { return separate_ ? &*separate_ : nullptr; }
  const ElfFile* shared() const { return shared_ ? &*shared_ : nullptr; }

  // The file in which to look for DWARF.
  const ElfFile& with_dwarf() const { return separate_ ? *separate_ : module_; }
  bool has_dwarf() const;

  // Set if there is no debug info because the file that was found does not belong to the module.
  std::optional<UnreadDebugInfo> RefusedFile() const;
  // Set if the debug info refers to a shared file that is not to be had.
  std::optional<UnreadDebugInfo> MissingSharedFile() const;
  // Call this before a new search, since the refused file may have been removed.
  void ForgetRefusedFile() { refusal_.clear(); }

 private:
  struct SharedLink {
    std::string_view path;
    std::string_view build_id;
  };

  bool NeedsSeparate() const;
  bool BelongsToModule(const ElfFile& debug_file) const;
  Error Refuse(std::string_view path, std::string_view why);
  std::optional<SharedLink> LinkToMissingSharedFile() const;

  const ElfFile& module_;
  std::string path_;  // That of the file which with_dwarf() returns
  std::optional<ElfFile> separate_;
  std::optional<ElfFile> shared_;
  std::string refusal_;  // Why Add refused the first file that it did not take.
};

}  // namespace pmud
