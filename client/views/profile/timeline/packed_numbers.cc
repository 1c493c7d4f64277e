#include "client/views/profile/timeline/packed_numbers.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

namespace pmud {

void PackedNumbers::Add(uint64_t number) {
  std::array<uint8_t, 10> varint{};
  const uint8_t* end =
      google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, varint.data());
  bytes_.append(reinterpret_cast<const char*>(varint.data()), end - varint.data());
}

void PackedNumbers::AddSigned(int64_t number) {
  Add(google::protobuf::internal::WireFormatLite::ZigZagEncode64(number));
}

// A browser needs no padding at the end.
std::string PackedNumbers::Json() const {
  namespace iterators = boost::archive::iterators;
  using Base64 = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  return '"' + std::string(Base64(bytes_.data()), Base64(bytes_.data() + bytes_.size())) + '"';
}

}  // namespace pmud
