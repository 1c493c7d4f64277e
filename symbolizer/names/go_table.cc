#include "symbolizer/names/go_table.h"

#include <algorithm>

#include "common/bytes.h"
#include "common/limits.h"

namespace pmud {
namespace {

constexpr uint32_t kMagicOf118 = 0xfffffff0;
constexpr uint32_t kMagicOf120 = 0xfffffff1;

// Offsets in the header, which is runtime.pcHeader.
enum HeaderField : uint64_t {
  kQuantum = 6,  // The unit in which rows give their length.
  kPointerBytes = 7,
  kFunctionCount = 8,
  kNamesOffset = 32,
  kUnitsOffset = 40,
  kFilesOffset = 48,
  kRowsOffset = 56,
  kFunctionsOffset = 64,
};

// Offsets in a function's record, which is runtime._func.
enum RecordField : uint64_t {
  kName = 4,
  kArgumentBytes = 8,
  kFrameSizes = 16,
  kFileNumbers = 20,
  kLineNumbers = 24,
  kExtraTableCount = 28,
  kUnit = 32,
  kKindIn118 = 36,
  kKindIn120 = 40,
};

// The flags in a function's record.
constexpr uint8_t kIsOutermost = 1;
constexpr uint8_t kWritesStackPointer = 2;

}  // namespace

std::optional<GoTable::Header> GoTable::ReadHeader(std::string_view bytes) {
  if (bytes.size() < kFunctionsOffset + sizeof(uint64_t)) return std::nullopt;
  const auto magic = Load<uint32_t>(bytes.data());
  if (magic != kMagicOf118 && magic != kMagicOf120) return std::nullopt;
  if (bytes[kPointerBytes] != sizeof(Address)) return std::nullopt;
  return Header{Load<uint64_t>(&bytes[kNamesOffset])};
}

template <typename T>
T GoTable::Read(uint64_t offset) const {
  if (offset >= bytes_.size() || bytes_.size() - offset < sizeof(T)) return 0;
  return Load<T>(&bytes_[offset]);
}

uint32_t GoTable::ReadVarint(uint64_t& offset) const {
  constexpr uint32_t kHasMore = 0x80;
  uint32_t value = 0;
  for (int shift = 0; shift < 32; shift += 7) {
    const uint32_t byte = Read<uint8_t>(offset);
    ++offset;
    value |= (byte & ~kHasMore) << shift;
    if ((byte & kHasMore) == 0) break;
  }
  return value;
}

std::string_view GoTable::StringAt(uint64_t offset) const {
  const std::string_view rest = bytes_.substr(std::min(offset, bytes_.size()), kMaxNameBytes);
  return rest.substr(0, rest.find('\0'));
}

GoTable::GoTable(std::string_view bytes, Address text) : bytes_(bytes) {
  if (!ReadHeader(bytes)) return;
  kind_field_ = Read<uint32_t>(0) == kMagicOf118 ? kKindIn118 : kKindIn120;
  flag_field_ = kind_field_ + 1;
  units_ = Read<uint64_t>(kUnitsOffset);
  files_ = Read<uint64_t>(kFilesOffset);
  rows_ = Read<uint64_t>(kRowsOffset);
  ReadFunctions(text);
}

// Each entry of the list has the offset of a function's code and that of its record. A function
// ends where the next begins, and one more offset gives the end of the last.
void GoTable::ReadFunctions(Address text) {
  constexpr uint64_t kEntryBytes = 2 * sizeof(uint32_t);
  const auto list = Read<uint64_t>(kFunctionsOffset);
  const auto names = Read<uint64_t>(kNamesOffset);
  const auto count = Read<uint64_t>(kFunctionCount);
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t entry = list + i * kEntryBytes;
    const uint64_t record = list + Read<uint32_t>(entry + sizeof(uint32_t));
    const Function function{.start = text + Read<uint32_t>(entry),
                            .end = text + Read<uint32_t>(entry + kEntryBytes),
                            .name = StringAt(names + Read<uint32_t>(record + kName)),
                            .record = record};
    if (function.end < function.start || entry >= bytes_.size()) break;
    functions_.push_back(function);
    // The kinds' numbers change from release to release. A wrapper's is always the highest.
    wrapper_kind_ = std::max(wrapper_kind_, Read<uint8_t>(record + kind_field_));
  }
}

const GoTable::Function* GoTable::Around(Address address) const {
  const auto found =
      std::partition_point(functions_.begin(), functions_.end(),
                           [address](const Function& own) { return own.end <= address; });
  return found != functions_.end() && found->start <= address ? &*found : nullptr;
}

bool GoTable::IsGoCode(Address address) const {
  const Function* function = Around(address);
  return function != nullptr && Read<uint32_t>(function->record + kFrameSizes) != 0;
}

std::optional<uint64_t> GoTable::ArgumentBytesAt(Address address) const {
  const Function* function = Around(address);
  if (function == nullptr) return std::nullopt;
  return Read<uint32_t>(function->record + kArgumentBytes);
}

bool GoTable::IsWrapper(Address address) const {
  const Function* function = Around(address);
  return function != nullptr && wrapper_kind_ != 0 &&
         Read<uint8_t>(function->record + kind_field_) == wrapper_kind_;
}

// Each row is two varints: the change of the value, in zigzag encoding, and for how much code the
// new value holds. A change of 0 ends the rows, unless it is in the first.
template <typename Visit>
void GoTable::ForEachRow(const Function& function, uint64_t field, Visit visit) const {
  const auto offset = Read<uint32_t>(function.record + field);
  if (offset == 0) return;
  uint64_t at = rows_ + offset;
  int64_t value = -1;
  Address end = function.start;
  for (bool is_first = true; end < function.end; is_first = false) {
    const uint32_t change = ReadVarint(at);
    if (change == 0 && !is_first) return;
    const bool is_negative = (change & 1) != 0;
    value += static_cast<int32_t>(is_negative ? ~(change >> 1) : change >> 1);
    const uint64_t quanta = ReadVarint(at);
    end += quanta * Read<uint8_t>(kQuantum);
    if (!visit(value, end)) return;
  }
}

std::optional<int64_t> GoTable::ValueAt(const Function& function, uint64_t field,
                                        Address address) const {
  std::optional<int64_t> found;
  ForEachRow(function, field, [&](int64_t value, Address end) {
    if (address < end) found = value;
    return !found;
  });
  return found;
}

std::vector<Address> GoTable::FrameRowEnds(const Function& function) const {
  std::vector<Address> ends;
  ForEachRow(function, kFrameSizes, [&](int64_t /*value*/, Address end) {
    ends.push_back(end);
    return true;
  });
  return ends;
}

std::optional<GoTable::Frame> GoTable::FrameAt(Address address) const {
  const Function* function = Around(address);
  if (function == nullptr) return std::nullopt;
  const auto flags = Read<uint8_t>(function->record + flag_field_);
  Frame frame{.is_outermost = (flags & kIsOutermost) != 0};
  if ((flags & kWritesStackPointer) == 0) frame.bytes = ValueAt(*function, kFrameSizes, address);
  return frame;
}

// The record ends with the four bytes that begin with the kind. The offsets of extra tables of rows
// follow it, and one of those tables gives the index of the inlined call at each address.
bool GoTable::IsInInlinedCall(const Function& function, Address address) const {
  constexpr uint32_t kInlinedCallsTable = 2;
  if (Read<uint32_t>(function.record + kExtraTableCount) <= kInlinedCallsTable) return false;
  const uint64_t extra_tables = kind_field_ + sizeof(uint32_t);
  const uint64_t field = extra_tables + kInlinedCallsTable * sizeof(uint32_t);
  return ValueAt(function, field, address).value_or(-1) >= 0;
}

std::optional<GoTable::Line> GoTable::LineAt(Address address) const {
  const Function* function = Around(address);
  if (function == nullptr) return std::nullopt;
  // In inlined code the line would be one of the inlined function, which this class cannot name.
  if (IsInInlinedCall(*function, address)) return std::nullopt;
  const int64_t file = ValueAt(*function, kFileNumbers, address).value_or(-1);
  const int64_t line = ValueAt(*function, kLineNumbers, address).value_or(-1);
  if (file < 0 || line < 0) return std::nullopt;
  const uint64_t file_index = Read<uint32_t>(function->record + kUnit) + file;
  const auto name_offset = Read<uint32_t>(units_ + sizeof(uint32_t) * file_index);
  return Line{.file = StringAt(files_ + name_offset), .number = static_cast<uint32_t>(line)};
}

}  // namespace pmud
