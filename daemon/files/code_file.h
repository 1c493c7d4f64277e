// A program or library that a request uses. The daemon works with descriptors and not with paths,
// since a path may lead to another file a moment later. Holding the file open also keeps its inode
// number from passing to another file.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

class CodeFile {
 public:
  // Fails unless `file` is a regular file that is open for reading. `path` is only for display.
  static Result<std::shared_ptr<CodeFile>> Adopt(Fd file, std::string path);

  // Copies the daemon's own vDSO into a file. Every 64-bit process has the same one.
  static Result<std::shared_ptr<CodeFile>> CopyVdso();

  CodeFile(Fd file, std::string path, const struct stat& status, const struct stat& version)
      : file_(std::move(file)), path_(std::move(path)), status_(status), version_(version) {}

  int fd() const { return file_.get(); }
  const std::string& path() const { return path_; }

  // A hash of the file's version (see file_version.h). It is the same each time that the file is
  // opened, so a symbolizer that has read the file for one request need not read it for the next.
  uint64_t id() const;

  // Whether the file has been overwritten in place since it was opened.
  bool WasOverwritten() const;
  // Like WasOverwritten. If the file has new times but the same content, this also remembers those
  // times and sets Notes::was_touched.
  bool CheckForOverwrite();
  // Whether the content that was opened had been written after this time.
  bool IsNewerThan(uint64_t monotonic_ns) const;
  // Whether the file has lost its last name since it was opened, as when a linker replaces it.
  bool WasRemoved() const;

  // What the request has found out about the file.
  struct Notes {
    // These say where to look for its debug info.
    bool ignores_debug_files = false;
    pid_t user = 0;               // A process that maps it, whose root directory is searched too.
    std::vector<Fd> debug_files;  // Files that the client offers.

    // SymbolizerClient sets these when a symbolizer loads the file.
    bool is_loaded = false;
    std::string build_id;
    std::string run_path;
    bool lacks_debug_info = false;
    std::string wanted_build_id;    // The build ID of the next debug file that it lacks.
    std::string unread_debug_file;  // Why a debug file that exists could not be used.

    // The address that each IFUNC resolver chose, by the resolver's address.
    std::map<uint64_t, uint64_t> ifunc_choices;

    // Has a bit for each kind of question that crashed or hung a symbolizer and is not asked again.
    uint32_t fatal_questions = 0;
    int symbolizer_failures = 0;

    // Its times have changed, so an engine may know it by another version.
    bool was_touched = false;
  };
  Notes& notes() { return notes_; }

 private:
  Fd file_;
  std::string path_;
  struct stat status_;   // From fstat.
  struct stat version_;  // From VersionOf.
  Notes notes_;
};

}  // namespace pmud
