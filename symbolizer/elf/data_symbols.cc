#include "symbolizer/elf/data_symbols.h"

#include <gelf.h>

namespace pmud {

std::optional<DataSymbol> FindDataSymbol(Elf* elf, std::string_view name) {
  if (elf == nullptr) return std::nullopt;
  std::optional<DataSymbol> found;
  for (Elf_Scn* section : SectionsOf(elf)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* symbols = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
      const char* own = elf_strptr(elf, header.sh_link, symbol.st_name);
      if (own == nullptr || own != name || symbol.st_shndx == SHN_UNDEF) continue;
      if (found && found->value != symbol.st_value) return std::nullopt;
      found = {symbol.st_value, symbol.st_size, GELF_ST_TYPE(symbol.st_info) == STT_TLS};
    }
  }
  return found;
}

}  // namespace pmud
