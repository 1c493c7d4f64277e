#include "daemon/files/passed_files.h"

#include "common/limits.h"

namespace pmud {

Result<Fd> PassedFiles::Descriptor(uint32_t number) const {
  if (number >= descriptors_.size()) {
    return Fail("the request names descriptor {}, but {} were passed", number, descriptors_.size());
  }
  return Duplicate(descriptors_[number].get());
}

Result<std::shared_ptr<CodeFile>> PassedFiles::File(const pb::File& file) {
  constexpr size_t kMaxUses = 8 * kMaxSpecs;
  if (++uses_ > kMaxUses)
    return Fail("the request names files more than the limit of {} times", kMaxUses);
  PMUD_ASSIGN(Fd descriptor, Descriptor(file.descriptor()));
  PMUD_ASSIGN(const std::shared_ptr<CodeFile> opened,
              CodeFile::Adopt(std::move(descriptor), file.path()));
  opened->notes().user = static_cast<pid_t>(file.user());
  for (const uint32_t number : file.debug_files()) {
    constexpr size_t kMaxDebugFiles = 4;
    if (opened->notes().debug_files.size() == kMaxDebugFiles) break;
    PMUD_ASSIGN(opened->notes().debug_files.emplace_back(), Descriptor(number));
  }
  return files_.try_emplace(opened->id(), opened).first->second;
}

}  // namespace pmud
