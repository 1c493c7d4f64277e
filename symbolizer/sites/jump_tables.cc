#include "symbolizer/sites/jump_tables.h"

#include "common/bytes.h"

namespace pmud {
namespace {

constexpr size_t kMaxEntries = 65'536;

std::optional<Address> EntryAt(const ElfFile& file, Relocations& relocations, Address table,
                               size_t index, TableForm form) {
  if (form == TableForm::kPointers) return relocations.PointerAt(table + index * sizeof(Address));
  const std::string_view bytes = file.BytesAt(table + index * sizeof(int32_t));
  if (bytes.size() < sizeof(int32_t)) return std::nullopt;
  return table + Load<int32_t>(bytes.data());
}

}  // namespace

std::vector<Address> ReadJumpTable(const ElfFile& file, Relocations& relocations, Address table,
                                   const IsPlausible& is_plausible) {
  std::vector<Address> destinations;
  for (const TableForm form : {TableForm::kOffsets, TableForm::kPointers}) {
    while (destinations.size() < kMaxEntries) {
      const std::optional<Address> destination =
          EntryAt(file, relocations, table, destinations.size(), form);
      if (!destination || !is_plausible(*destination, form)) break;
      destinations.push_back(*destination);
    }
    if (!destinations.empty()) break;
  }
  return destinations;
}

}  // namespace pmud
