#include "symbolizer/names/go_table.h"

#include <algorithm>

#include "common/bytes.h"
#include "common/limits.h"

namespace pmud {
namespace {

constexpr uint32_t kMagicOf118 = 0xfffffff0;
constexpr uint32_t kMagicOf120 = 0xfffffff1;

// Offsets in the header, and in a function's record.
enum HeaderField : uint64_t {
  kQuantum = 6,
  kPointerBytes = 7,
  kCount = 8,
  kNames = 32,
  kUnits = 40,
  kFiles = 48,
  kValues = 56,
  kFunctions = 64
};
enum Record : uint64_t {
  kName = 4,
  kFrameSizes = 16,
  kFileNumbers = 20,
  kLineNumbers = 24,
  kTableCount = 28,
  kUnit = 32
};
constexpr uint8_t kIsOutermost = 1;
constexpr uint8_t kWritesStackPointer = 2;

}  // namespace

std::optional<GoTable::Header> GoTable::ReadHeader(std::string_view bytes) {
  if (bytes.size() < kFunctions + sizeof(uint64_t)) return std::nullopt;
  const auto magic = Load<uint32_t>(bytes.data());
  if (magic != kMagicOf118 && magic != kMagicOf120) return std::nullopt;
  if (bytes[kPointerBytes] != sizeof(Address)) return std::nullopt;
  return Header{Load<uint64_t>(&bytes[kNames])};
}

template <typename T>
T GoTable::Read(uint64_t offset) const {
  return offset < bytes_.size() && bytes_.size() - offset >= sizeof(T) ? Load<T>(&bytes_[offset])
                                                                       : 0;
}

std::string_view GoTable::StringAt(uint64_t offset) const {
  const std::string_view rest = bytes_.substr(std::min(offset, bytes_.size()), kMaxNameBytes);
  return rest.substr(0, rest.find('\0'));
}

GoTable::GoTable(std::string_view bytes, Address text) : bytes_(bytes) {
  if (!ReadHeader(bytes)) return;
  kind_field_ = Read<uint32_t>(0) == kMagicOf118 ? 36 : 40;
  flag_field_ = kind_field_ + 1;
  units_ = Read<uint64_t>(kUnits);
  files_ = Read<uint64_t>(kFiles);
  values_ = Read<uint64_t>(kValues);

  // Pairs of a start and a record, and then the end of the last function.
  const auto table = Read<uint64_t>(kFunctions);
  for (uint64_t i = 0, pair = table; i < Read<uint64_t>(kCount); ++i, pair += 8) {
    const uint64_t record = table + Read<uint32_t>(pair + 4);
    const Function function{text + Read<uint32_t>(pair), text + Read<uint32_t>(pair + 8),
                            StringAt(Read<uint64_t>(kNames) + Read<uint32_t>(record + kName)),
                            record};
    if (function.end < function.start || pair >= bytes_.size()) break;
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

bool GoTable::IsWrapper(Address address) const {
  const Function* function = Around(address);
  return function != nullptr && wrapper_kind_ != 0 &&
         Read<uint8_t>(function->record + kind_field_) == wrapper_kind_;
}

// A table of values is pairs of varints: a zigzag change of the value, and for how long it holds.
template <typename Visit>
void GoTable::ForEachRow(const Function& function, uint64_t field, Visit visit) const {
  const auto offset = Read<uint32_t>(function.record + field);
  if (offset == 0) return;
  uint64_t at = values_ + offset;
  const auto next = [&] {
    uint32_t value = 0;
    for (int shift = 0; shift < 32; shift += 7) {
      const auto byte = Read<uint8_t>(at++);
      value |= (byte & 0x7fU) << shift;
      if (byte < 0x80) break;
    }
    return value;
  };
  int64_t value = -1;
  Address end = function.start;
  for (bool is_first = true; end < function.end; is_first = false) {
    const uint32_t change = next();
    if (change == 0 && !is_first) return;
    value += static_cast<int32_t>(-(change & 1) ^ change >> 1);
    end += uint64_t{next()} * Read<uint8_t>(kQuantum);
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
  return Frame{(flags & kIsOutermost) != 0, (flags & kWritesStackPointer) != 0
                                                ? std::nullopt
                                                : ValueAt(*function, kFrameSizes, address)};
}

std::optional<GoTable::Line> GoTable::LineAt(Address address) const {
  const Function* function = Around(address);
  if (function == nullptr) return std::nullopt;
  // In inlined code it is a line of the inlined function, which this does not name.
  constexpr uint32_t kInlinedCalls = 2;  // of the tables whose offsets follow the record
  const uint64_t inlined_calls = kind_field_ + sizeof(uint32_t) * (1 + kInlinedCalls);
  if (Read<uint32_t>(function->record + kTableCount) > kInlinedCalls &&
      ValueAt(*function, inlined_calls, address) >= 0) {
    return std::nullopt;
  }
  const std::optional<int64_t> file = ValueAt(*function, kFileNumbers, address);
  const std::optional<int64_t> line = ValueAt(*function, kLineNumbers, address);
  if (file < 0 || line < 0) return std::nullopt;
  const uint64_t entry =
      units_ + sizeof(uint32_t) * (Read<uint32_t>(function->record + kUnit) + *file);
  return Line{StringAt(files_ + Read<uint32_t>(entry)), static_cast<uint32_t>(*line)};
}

}  // namespace pmud
