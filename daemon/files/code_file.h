// A program or library that a session holds open, so that its inode cannot pass to another file.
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
  static Result<std::shared_ptr<CodeFile>> Adopt(Fd file, std::string path);

  // The daemon's own vDSO, which is every 64-bit process's.
  static Result<std::shared_ptr<CodeFile>> CopyVdso();

  CodeFile(Fd file, std::string path, const struct stat& status, const struct stat& version)
      : file_(std::move(file)), path_(std::move(path)), status_(status), version_(version) {}

  int fd() const { return file_.get(); }
  const std::string& path() const { return path_; }

  // The same for each opening of one version of one file, so the symbolizer stays warm.
  uint64_t id() const;

  // Whether it was overwritten in place: since it was opened, or before that but after a time.
  bool WasOverwritten() const;
  bool IsNewerThan(uint64_t monotonic_ns) const;
  // Whether its last name has gone since it was opened, as when a linker replaces it.
  bool WasRemoved() const;
  // As WasOverwritten, but if only its times are new, it takes them and sets Notes::was_touched.
  bool CheckForOverwrite();

  // What the symbolizer's client and the unwinder have learnt of it.
  struct Notes {
    bool is_loaded = false;
    bool stands_alone = false;  // no debug file is to be looked for
    std::string build_id;
    bool lacks_debug_info = false;
    std::string unread_debug_file;  // why one that exists could not be used
    std::string wanted_build_id;
    std::string run_path;
    pid_t user = 0;               // a process in whose root its debug files may be
    std::vector<Fd> debug_files;  // that the client offers
    std::map<uint64_t, uint64_t> ifunc_choices;
    // Kinds of question, as bits, that crashed or hung the symbolizer and are not asked again.
    uint32_t fatal_questions = 0;
    int symbolizers_ended = 0;
    std::optional<uint64_t> kernel_stamp;
    bool was_touched = false;  // so the kernel may know it by another stamp
  };
  Notes& notes() { return notes_; }

 private:
  Fd file_;
  std::string path_;
  struct stat status_;
  struct stat version_;  // as VersionOf gives it
  Notes notes_;
};

}  // namespace pmud
