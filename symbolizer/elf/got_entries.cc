#include "symbolizer/elf/got_entries.h"

#include <gelf.h>

#include "common/bytes.h"

namespace pmud {
namespace {

enum class Binding { kAtLoad, kLazy };

using VisitRelocation =
    std::function<void(const GElf_Rela& relocation, const GElf_Sym& symbol, const char* name)>;

void ForEachNamedRelocation(const ElfFile& file, std::string_view section_name,
                            const VisitRelocation& visit) {
  Elf_Scn* section = file.FindSection(section_name);
  GElf_Shdr header;
  if (gelf_getshdr(section, &header) == nullptr) return;
  Elf_Scn* symbols = elf_getscn(file.get(), header.sh_link);
  GElf_Shdr symbols_header;
  if (gelf_getshdr(symbols, &symbols_header) == nullptr) return;

  Elf_Data* relocations = elf_getdata(section, nullptr);
  GElf_Rela relocation;
  for (int i = 0; gelf_getrela(relocations, i, &relocation) != nullptr; ++i) {
    GElf_Sym symbol;
    const int index = static_cast<int>(GELF_R_SYM(relocation.r_info));
    if (index == 0 || gelf_getsym(elf_getdata(symbols, nullptr), index, &symbol) == nullptr)
      continue;
    const char* name = elf_strptr(file.get(), symbols_header.sh_link, symbol.st_name);
    if (name != nullptr) visit(relocation, symbol, name);
  }
}

void AddGotEntries(const ElfFile& file, std::string_view section_name, Binding binding,
                   std::map<Address, GotEntry>& entries) {
  const auto add = [&](const GElf_Rela& relocation, const GElf_Sym&, const char* function) {
    GotEntry entry{.function = function};
    const std::string_view word = file.BytesAt(relocation.r_offset);
    if (binding == Binding::kLazy && word.size() >= sizeof(Address))
      entry.unbound = Load<Address>(word.data());
    entries[relocation.r_offset] = entry;
  };
  ForEachNamedRelocation(file, section_name, add);
}

}  // namespace

std::map<Address, GotEntry> ReadGotEntries(const ElfFile& file) {
  std::map<Address, GotEntry> entries;
  AddGotEntries(file, ".rela.dyn", Binding::kAtLoad, entries);
  AddGotEntries(file, ".rela.plt", Binding::kLazy, entries);
  return entries;
}

std::vector<VariableEntry> ReadVariableEntries(const ElfFile& file) {
  std::vector<VariableEntry> entries;
  const auto add = [&](const GElf_Rela& relocation, const GElf_Sym& symbol, const char*) {
    const uint32_t type = GELF_R_TYPE(relocation.r_info);
    if (type != R_X86_64_GLOB_DAT && type != R_AARCH64_GLOB_DAT) return;
    if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_OBJECT) return;
    entries.push_back({{symbol.st_value, symbol.st_value + symbol.st_size}, relocation.r_offset});
  };
  ForEachNamedRelocation(file, ".rela.dyn", add);
  return entries;
}

std::vector<Address> GotEntriesOfResolver(const ElfFile& file, Address resolver) {
  std::vector<Address> entries;
  for (const std::string_view name : {".rela.dyn", ".rela.plt"}) {
    Elf_Data* relocations = elf_getdata(file.FindSection(name), nullptr);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation) != nullptr; ++i) {
      const bool has_symbol = GELF_R_SYM(relocation.r_info) != 0;
      if (!has_symbol && static_cast<Address>(relocation.r_addend) == resolver)
        entries.push_back(relocation.r_offset);
    }
  }
  return entries;
}

}  // namespace pmud
