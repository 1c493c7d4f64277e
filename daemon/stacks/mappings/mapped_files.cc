#include "daemon/stacks/mappings/mapped_files.h"

namespace pmud {

CodeFile* MappedFiles::Keep(Result<std::shared_ptr<CodeFile>> file) {
  // Each costs a descriptor. Frames in further files have a path and an offset, but no name.
  constexpr size_t kMaxFiles = 8192;
  if (!file.ok() || by_id_.size() == kMaxFiles) return nullptr;
  const auto [kept, is_new] = by_id_.try_emplace((*file)->id(), *file);
  return kept->second.get();
}

CodeFile* MappedFiles::Offer(const std::shared_ptr<CodeFile>& file) {
  CodeFile* kept = Keep(file);
  by_inode_[InodeOf(StatusOf(file->fd()))].file = kept;
  return kept;
}

CodeFile* MappedFiles::Open(pid_t pid, const Mapping& mapping) {
  Result<Fd> descriptor = rights_.As([&] { return OpenMappedFile(pid, mapping); });
  if (!descriptor.ok()) return nullptr;
  CodeFile* file = Keep(CodeFile::Adopt(*std::move(descriptor), mapping.path));
  if (file != nullptr) file->notes().user = pid;
  return file;
}

CodeFile* MappedFiles::Vdso() {
  if (vdso_ == nullptr) vdso_ = Keep(CodeFile::CopyVdso());
  return vdso_;
}

CodeFile* MappedFiles::Find(pid_t pid, uint64_t time_ns, const Mapping& mapping) {
  if (mapping.inode == 0) return mapping.path == "[vdso]" ? Vdso() : nullptr;

  Entry& entry = by_inode_[{mapping.device, mapping.inode}];
  // The check is a system call, so it is made once for each hit and not for each frame.
  if (entry.checked_for_ns != time_ns) {
    entry.checked_for_ns = time_ns;
    if (entry.file != nullptr && entry.file->CheckForOverwrite()) entry.file = nullptr;
  }
  // A file in a container is out of reach once its process has gone, so after a failure it is worth
  // trying again through another process.
  if (entry.file == nullptr && entry.failed_for != pid) {
    entry.file = Open(pid, mapping);
    if (entry.file == nullptr) entry.failed_for = pid;
  }
  if (entry.file == nullptr || entry.file->IsNewerThan(time_ns)) return nullptr;
  return entry.file;
}

}  // namespace pmud
