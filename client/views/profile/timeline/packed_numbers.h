// A long list of numbers for the page, which a browser reads many times faster than a JSON array.
// Each is a varint, as in protobuf, and the whole is in base64. page/script/data.js unpacks it.
#pragma once

#include <cstdint>
#include <string>

namespace pmud {

class PackedNumbers {
 public:
  void Add(uint64_t number);
  // It is stored as 0, 1, 2, 3 for 0, -1, 1, -2.
  void AddSigned(int64_t number);

  // Returns a JSON string.
  std::string Json() const;

 private:
  std::string bytes_;
};

}  // namespace pmud
