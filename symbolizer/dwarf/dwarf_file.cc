#include "symbolizer/dwarf/dwarf_file.h"

#include <gelf.h>

#include "common/bytes.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/elf/zstd_sections.h"

namespace pmud {
namespace {

// libdw unpacks each section that it uses in place, and skips one that it cannot unpack.
std::string FindPackedSection(const ElfFile& file) {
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
  damage_ = FindPackedSection(*file);
  for (const char* name : {".debug_line", ".zdebug_line"}) {
    const Elf_Data* data = elf_getdata(file->FindSection(name), nullptr);
    if (data != nullptr && data->d_buf != nullptr)
      lines_ = {static_cast<const char*>(data->d_buf), data->d_size};
  }
}

// A table begins with its length and its version. In 64-bit DWARF a mark comes before those.
bool DwarfFile::HasKnownLineTable(Dwarf_Die& unit) const {
  constexpr size_t kLongLengthBytes = 12;
  const std::optional<Dwarf_Word> offset = NumberOf(unit, DW_AT_stmt_list);
  if (!offset) return true;
  if (*offset > lines_.size()) return false;
  const std::string_view table = lines_.substr(*offset);
  if (table.size() < kLongLengthBytes + sizeof(uint16_t)) return false;
  const auto length = Load<uint32_t>(table.data());
  const bool is_64_bit = length == UINT32_MAX;
  const auto version = Load<uint16_t>(&table[is_64_bit ? kLongLengthBytes : sizeof length]);
  return version >= 2 && version <= 5 && (is_64_bit || length < table.size());
}

}  // namespace pmud
