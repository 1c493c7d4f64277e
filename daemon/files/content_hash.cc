#include "daemon/files/content_hash.h"

#include <unistd.h>

#include <boost/container_hash/hash.hpp>
#include <string>

#include "daemon/files/file_status.h"

namespace pmud {

std::optional<uint64_t> HashContent(int file) {
  constexpr off_t kMaxHashedBytes = off_t{1} << 30;
  constexpr size_t kBlockBytes = size_t{256} << 10;
  const off_t size = StatusOf(file).st_size;
  if (size > kMaxHashedBytes) return std::nullopt;

  std::string block(kBlockBytes, '\0');
  size_t hash = 0;
  for (off_t offset = 0; offset < size; offset += std::ssize(block)) {
    const ssize_t count = pread(file, block.data(), block.size(), offset);
    if (count < 0) return std::nullopt;
    const std::string_view bytes(block.data(), count);
    boost::hash_combine(hash, std::hash<std::string_view>()(bytes));
  }
  return hash;
}

}  // namespace pmud
