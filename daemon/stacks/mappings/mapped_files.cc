#include "daemon/stacks/mappings/mapped_files.h"

namespace pmud {
namespace {

// Each costs a descriptor. Frames in further files have a path and an offset, but no name.
constexpr size_t kMaxFiles = 8192;

}  // namespace

CodeFile* MappedFiles::Keep(Result<std::shared_ptr<CodeFile>> file) {
  if (!file.ok() || by_id_.size() == kMaxFiles) return nullptr;
  return by_id_.try_emplace((*file)->id(), *file).first->second.get();
}

void MappedFiles::Offer(const std::shared_ptr<CodeFile>& file) {
  struct stat status {};
  if (fstat(file->fd(), &status) == 0) by_inode_[{status.st_dev, status.st_ino}].file = Keep(file);
}

CodeFile* MappedFiles::Open(pid_t pid, const Mapping& mapping) {
  Result<Fd> file = rights_.As([&] { return OpenMappedFile(pid, mapping); });
  CodeFile* kept = file.ok() ? Keep(CodeFile::Adopt(*std::move(file), mapping.path)) : nullptr;
  if (kept != nullptr) kept->notes().user = pid;
  return kept;
}

CodeFile* MappedFiles::Find(pid_t pid, uint64_t time_ns, const Mapping& mapping) {
  if (mapping.inode == 0) {
    if (mapping.path != "[vdso]") return nullptr;
    if (vdso_ == nullptr) vdso_ = Keep(CodeFile::CopyVdso());
    return vdso_;
  }
  Entry& entry = by_inode_[{mapping.device, mapping.inode}];
  const bool is_new_hit = std::exchange(entry.checked_for_ns, time_ns) != time_ns;
  if (entry.file != nullptr && is_new_hit && entry.file->CheckForOverwrite()) entry.file = nullptr;
  // A file in a container is out of reach once its process is gone, but the next may still be
  // alive.
  if (entry.file == nullptr && entry.failed_for != pid) {
    entry.file = Open(pid, mapping);
    if (entry.file == nullptr) entry.failed_for = pid;
  }
  return entry.file == nullptr || entry.file->IsNewerThan(time_ns) ? nullptr : entry.file;
}

}  // namespace pmud
