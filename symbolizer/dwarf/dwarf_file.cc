#include "symbolizer/dwarf/dwarf_file.h"

#include <gelf.h>

#include "common/bytes.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/elf/zstd_sections.h"

namespace pmud {
namespace {

// libdw unpacks in place each section that it uses. So one that is still compressed afterwards is
// one that it has skipped.
std::string DescribeUnreadSection(const ElfFile& file) {
  for (const char* name : {".debug_info", ".debug_types", ".debug_abbrev", ".debug_str",
                           ".debug_str_offsets", ".debug_addr", ".debug_line", ".debug_line_str",
                           ".debug_loc", ".debug_loclists", ".debug_ranges", ".debug_rnglists"}) {
    GElf_Shdr header;
    if (gelf_getshdr(file.FindSection(name), &header) != nullptr &&
        (header.sh_flags & SHF_COMPRESSED) != 0) {
      return fmt::format("its section {} is damaged, or compressed in an unknown way", name);
    }
  }
  return "";
}

}  // namespace

DwarfFile::DwarfFile(const ElfFile* file) {
  if (file == nullptr) return;
  if (HasZstdSections(*file)) {
    Result<ElfFile> unpacked = UnpackZstdSections(*file);
    if (!unpacked.ok()) {
      damage_ = unpacked.error().message;
      return;
    }
    file = &unpacked_.emplace(*std::move(unpacked));
  }
  dwarf_.reset(dwarf_begin_elf(file->get(), DWARF_C_READ, nullptr));
  damage_ = DescribeUnreadSection(*file);
  for (const char* name : {".debug_line", ".zdebug_line"}) {
    const Elf_Data* data = elf_getdata(file->FindSection(name), nullptr);
    if (data != nullptr && data->d_buf != nullptr)
      lines_ = {static_cast<const char*>(data->d_buf), data->d_size};
  }
}

// A table begins with its length and its version. In 64-bit DWARF, a mark comes before the length.
bool DwarfFile::HasKnownLineTable(Dwarf_Die& unit) const {
  constexpr uint32_t kMarkOf64Bit = 0xffffffff;
  constexpr size_t kLongLengthBytes = sizeof kMarkOf64Bit + sizeof(uint64_t);
  constexpr uint16_t kOldestVersion = 2;
  constexpr uint16_t kNewestVersion = 5;
  const std::optional<Dwarf_Word> offset = NumberOf(unit, DW_AT_stmt_list);
  if (!offset) return true;
  if (*offset > lines_.size()) return false;
  const std::string_view table = lines_.substr(*offset);
  if (table.size() < kLongLengthBytes + sizeof(uint16_t)) return false;
  const auto length = Load<uint32_t>(table.data());
  const bool is_64_bit = length == kMarkOf64Bit;
  const auto version = Load<uint16_t>(&table[is_64_bit ? kLongLengthBytes : sizeof length]);
  if (version < kOldestVersion || version > kNewestVersion) return false;
  return is_64_bit || length < table.size();
}

}  // namespace pmud
