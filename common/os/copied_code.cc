#include "common/os/copied_code.h"

namespace pmud {

// A loader maps a file from its start. So if the code right below a later part of a file does not
// belong to that file, it must have replaced the file's earlier part.
std::vector<Mapping> FilesWithCopiedCode(const std::vector<Mapping>& all_mappings) {
  std::vector<Mapping> files;
  const Mapping* code_below = nullptr;
  for (const Mapping& mapping : all_mappings) {
    const bool is_later_part = mapping.inode != 0 && mapping.file_offset > 0;
    if (is_later_part && code_below != nullptr && code_below->inode != mapping.inode)
      files.push_back(mapping);
    if (mapping.is_code) {
      code_below = &mapping;
    } else if (mapping.inode != 0) {  // Padding between the parts has no file, and is passed over.
      code_below = nullptr;
    }
  }
  return files;
}

}  // namespace pmud
