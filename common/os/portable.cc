#include "common/os/portable.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <cstdlib>

namespace pmud {
namespace {

std::string FolderOfOwnLoader() {
  const std::string loader = OwnLoader();
  return loader.substr(0, loader.rfind('/') + 1);
}

}  // namespace

std::string OwnLoader() {
  Dl_info loader{};
  if (dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader) == 0) return {};
  return loader.dli_fname;
}

bool IsPortable() { return FolderOfOwnLoader().ends_with("/lib/pmud/"); }

PortableData::PortableData(const char* variable, const char* folder) : variable_(variable) {
  if (!IsPortable()) return;
  std::string folders = FolderOfOwnLoader() + folder;
  if (const char* value = std::getenv(variable)) {
    former_value_ = value;
    folders = *former_value_ + ':' + folders;
  }
  setenv(variable, folders.c_str(), /*overwrite=*/1);
}

PortableData::~PortableData() {
  if (!IsPortable()) return;
  if (former_value_) {
    setenv(variable_, former_value_->c_str(), /*overwrite=*/1);
  } else {
    unsetenv(variable_);
  }
}

}  // namespace pmud
