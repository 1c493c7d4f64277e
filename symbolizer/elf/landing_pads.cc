#include "symbolizer/elf/landing_pads.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "common/bytes.h"

namespace pmud {
namespace {

// In .eh_frame each function has a frame description entry (FDE). Many of those share a common
// information entry (CIE), whose augmentation string has a letter for each of their extra fields.
// L stands for a pointer to the language-specific data area, which lists the landing pads.
bool HasLandingPadTables(const Dwarf_CIE& cie) {
  return std::string_view(cie.augmentation).find('L') != std::string_view::npos;
}

// Whether the FDEs give their function's address as 32 bits, relative to that field. R stands for
// the byte that says so, and is found only if it is the last.
bool HasRelativeAddresses(const Dwarf_CIE& cie) {
  const size_t size = cie.augmentation_data_size;
  return std::string_view(cie.augmentation).ends_with('R') && size != 0 &&
         cie.augmentation_data[size - 1] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

}  // namespace

LandingPads::LandingPads(const ElfFile& file) {
  Elf_Scn* section = file.FindSection(".eh_frame");
  Elf_Data* data = elf_getdata(section, nullptr);
  GElf_Shdr header;
  if (data == nullptr || data->d_buf == nullptr || gelf_getshdr(section, &header) == nullptr) {
    // Without section headers, there may be an .eh_frame that cannot be found.
    is_complete_ = !file.CodeSections().empty();
    return;
  }
  const auto* identity = reinterpret_cast<const unsigned char*>(elf_getident(file.get(), nullptr));
  const auto* bytes = static_cast<const uint8_t*>(data->d_buf);

  std::set<Dwarf_Off> cies_with_tables;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0; dwarf_next_cfi(identity, data, true, at, &next, &entry) == 0;
       at = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      if (!HasLandingPadTables(entry.cie)) continue;
      cies_with_tables.insert(at);
      if (!HasRelativeAddresses(entry.cie)) is_complete_ = false;
      continue;
    }
    const Dwarf_FDE& fde = entry.fde;
    const bool has_address = fde.end - fde.start >= static_cast<ptrdiff_t>(sizeof(int32_t));
    if (!has_address || !cies_with_tables.contains(fde.CIE_pointer)) continue;
    const Address field = header.sh_addr + (fde.start - bytes);
    functions_.insert(field + Load<int32_t>(fde.start));
  }
}

bool LandingPads::MayBeIn(Extent function) const {
  const auto found = functions_.lower_bound(function.start);
  return !is_complete_ || (found != functions_.end() && function.Contains(*found));
}

}  // namespace pmud
