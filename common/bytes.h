// Reads and writes fixed-width integers and plain structs at any alignment. The socket and the
// recording are little-endian, and so is every supported processor, so no bytes are swapped.
#pragma once

#include <bit>
#include <cstring>
#include <string>

namespace pmud {

static_assert(std::endian::native == std::endian::little);

// The caller must have checked that `bytes` holds a whole T.
template <typename T>
T Load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void AppendBytes(std::string& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace pmud
