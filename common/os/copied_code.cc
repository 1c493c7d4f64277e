#include "common/os/copied_code.h"

namespace pmud {

// A loader maps a file from its start. So code that is not the file's, just below a later part of
// the file, has taken the place of an earlier part.
std::vector<Mapping> FilesWithCopiedCode(const std::vector<Mapping>& all_mappings) {
  std::vector<Mapping> files;
  const Mapping* code_below = nullptr;
  for (const Mapping& mapping : all_mappings) {
    const bool is_later_part = mapping.inode != 0 && mapping.file_offset > 0;
    if (is_later_part && code_below != nullptr && code_below->inode != mapping.inode)
      files.push_back(mapping);
    // Padding between the parts belongs to no file.
    if (mapping.is_code || mapping.inode != 0) code_below = mapping.is_code ? &mapping : nullptr;
  }
  return files;
}

}  // namespace pmud
