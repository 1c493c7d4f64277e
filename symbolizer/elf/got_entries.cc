#include "symbolizer/elf/got_entries.h"

#include <gelf.h>

#include "common/bytes.h"

namespace pmud {

std::map<Address, GotSlot> ReadGotSlots(const ElfFile& file) {
  std::map<Address, GotSlot> slots;
  for (const std::string_view name : {".rela.dyn", ".rela.plt"}) {
    Elf_Scn* section = file.FindSection(name);
    GElf_Shdr header;
    GElf_Shdr symbols_header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    Elf_Scn* symbols = elf_getscn(file.get(), header.sh_link);
    if (gelf_getshdr(symbols, &symbols_header) == nullptr) continue;
    Elf_Data* relocations = elf_getdata(section, nullptr);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation) != nullptr; ++i) {
      GElf_Sym symbol;
      const int index = static_cast<int>(GELF_R_SYM(relocation.r_info));
      if (index == 0 || gelf_getsym(elf_getdata(symbols, nullptr), index, &symbol) == nullptr)
        continue;
      const char* function = elf_strptr(file.get(), symbols_header.sh_link, symbol.st_name);
      const std::string_view word = file.BytesAt(relocation.r_offset);
      const bool is_lazy = name == ".rela.plt" && word.size() >= sizeof(Address);
      if (function != nullptr)
        slots[relocation.r_offset] = {function, is_lazy ? Load<Address>(word.data()) : 0};
    }
  }
  return slots;
}

}  // namespace pmud
