// Tells a program whether it is that of the portable archive, which brings its own libc and other
// libraries. Such a program must load nothing that is built for the host's libc, and its own loader
// and libc say nothing of the host's.
#pragma once

#include <optional>
#include <string>

namespace pmud {

// Returns the path of the loader that started this process.
std::string OwnLoader();

bool IsPortable();

// Some libraries look for their data in the folders that an environment variable lists. While this
// object lives, a portable program's variable also lists the archive's folder of that name. It
// should not outlive its use, or the traced command would inherit it.
class PortableData {
 public:
  PortableData(const char* variable, const char* folder);
  ~PortableData();
  PortableData(const PortableData&) = delete;
  PortableData& operator=(const PortableData&) = delete;

 private:
  const char* variable_;
  std::optional<std::string> former_value_;
};

}  // namespace pmud
