#include "daemon/files/file_version.h"

#include <map>
#include <mutex>

#include "daemon/files/file_status.h"

namespace pmud {
namespace {

struct PinRegistry {
  std::mutex mutex;
  std::multimap<InodeId, const VersionPin*> by_inode;
};

PinRegistry& AllPins() {
  static PinRegistry registry;
  return registry;
}

}  // namespace

struct stat VersionOf(int file) {
  const struct stat status = StatusOf(file);
  const std::lock_guard lock(AllPins().mutex);
  const auto [first, last] = AllPins().by_inode.equal_range(InodeOf(status));
  for (auto entry = first; entry != last; ++entry) {
    const VersionPin& pin = *entry->second;
    if (pin.HoldsAt(status)) return pin.version_;
  }
  return status;
}

VersionPin::VersionPin(int file) : version_(VersionOf(file)) {
  const std::lock_guard lock(AllPins().mutex);
  AllPins().by_inode.emplace(InodeOf(version_), this);
}

VersionPin::~VersionPin() {
  const std::lock_guard lock(AllPins().mutex);
  std::erase_if(AllPins().by_inode, [this](const auto& entry) { return entry.second == this; });
}

void VersionPin::ConfirmUnchanged(const struct stat& status,
                                  std::function<bool()> is_write_protected) {
  const std::lock_guard lock(AllPins().mutex);
  confirmed_status_ = status;
  is_write_protected_ = std::move(is_write_protected);
}

bool VersionPin::HoldsAt(const struct stat& status) const {
  if (!is_write_protected_) return false;  // Nothing has been confirmed yet.
  return LooksUnchanged(confirmed_status_, status) || is_write_protected_();
}

}  // namespace pmud
