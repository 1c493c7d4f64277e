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
  constexpr size_t kMaxLookups = 8 * kMaxSpecs;
  constexpr size_t kMaxDebugFiles = 4;
  ++file_lookups_;
  if (file_lookups_ > kMaxLookups)
    return Fail("the request names files more than the limit of {} times", kMaxLookups);

  PMUD_ASSIGN(Fd descriptor, Descriptor(file.descriptor()));
  PMUD_ASSIGN(const std::shared_ptr<CodeFile> opened,
              CodeFile::Adopt(std::move(descriptor), file.path()));
  CodeFile::Notes& notes = opened->notes();
  notes.user = static_cast<pid_t>(file.user());
  for (const uint32_t number : file.debug_files()) {
    if (notes.debug_files.size() == kMaxDebugFiles) break;
    PMUD_ASSIGN(Fd debug_file, Descriptor(number));
    notes.debug_files.push_back(std::move(debug_file));
  }
  const auto [known, is_new] = files_by_id_.try_emplace(opened->id(), opened);
  return known->second;
}

}  // namespace pmud
