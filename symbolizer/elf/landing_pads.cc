#include "symbolizer/elf/landing_pads.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "common/bytes.h"

namespace pmud {

LandingPads::LandingPads(const ElfFile& file) {
  Elf_Scn* section = file.FindSection(".eh_frame");
  Elf_Data* data = elf_getdata(section, nullptr);
  GElf_Shdr header;
  if (data == nullptr || data->d_buf == nullptr || gelf_getshdr(section, &header) == nullptr) {
    is_complete_ = !file.CodeSections().empty();  // without section headers, nothing is known
    return;
  }
  const auto* identity = reinterpret_cast<const unsigned char*>(elf_getident(file.get(), nullptr));
  const auto* bytes = static_cast<const uint8_t*>(data->d_buf);

  // Descriptions share a header, which has an L if they refer to such a table. It ends with the
  // encoding of their addresses.
  std::set<Dwarf_Off> headers_with_table;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0; dwarf_next_cfi(identity, data, true, at, &next, &entry) == 0;
       at = next) {
    if (!dwarf_cfi_cie_p(&entry)) {
      const Dwarf_FDE& function = entry.fde;
      if (headers_with_table.contains(function.CIE_pointer) && function.end - function.start >= 4)
        functions_.insert(header.sh_addr + (function.start - bytes) +
                          Load<int32_t>(function.start));
      continue;
    }
    const Dwarf_CIE& shared = entry.cie;
    const std::string_view letters = shared.augmentation;
    if (letters.find('L') == std::string_view::npos) continue;
    headers_with_table.insert(at);
    const size_t size = shared.augmentation_data_size;
    if (!letters.ends_with('R') || size == 0 ||
        shared.augmentation_data[size - 1] != (DW_EH_PE_pcrel | DW_EH_PE_sdata4)) {
      is_complete_ = false;
    }
  }
}

bool LandingPads::MayBeIn(Extent function) const {
  const auto found = functions_.lower_bound(function.start);
  return !is_complete_ || (found != functions_.end() && function.Contains(*found));
}

}  // namespace pmud
