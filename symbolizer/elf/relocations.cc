#include "symbolizer/elf/relocations.h"

#include <gelf.h>

#include <algorithm>

#include "common/bytes.h"

namespace pmud {

Relocations::Relocations(const ElfFile& file) : file_(file) {
  Elf_Data* dynamic = elf_getdata(file.FindSection(".dynamic"), nullptr);
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(dynamic, i, &entry) != nullptr; ++i) {
    const bool has_flag = entry.d_tag == DT_FLAGS && (entry.d_un.d_val & DF_TEXTREL) != 0;
    if (has_flag || entry.d_tag == DT_TEXTREL) has_text_relocations_ = true;
  }
}

void Relocations::ReadSection(Elf_Scn* section, size_t symbols_index) {
  Elf_Data* data = elf_getdata(section, nullptr);
  Elf_Data* symbols = elf_getdata(elf_getscn(file_.get(), symbols_index), nullptr);
  GElf_Rela relocation;
  for (int i = 0; gelf_getrela(data, i, &relocation) != nullptr; ++i) {
    Address points_to = relocation.r_addend;
    if (const int index = static_cast<int>(GELF_R_SYM(relocation.r_info)); index != 0) {
      GElf_Sym symbol;
      const bool is_defined =
          gelf_getsym(symbols, index, &symbol) != nullptr && symbol.st_shndx != SHN_UNDEF;
      points_to = is_defined ? points_to + symbol.st_value : 0;
    }
    entries_->push_back({relocation.r_offset, points_to});
  }
}

void Relocations::ReadEntries() {
  entries_.emplace();
  for (Elf_Scn* section : SectionsOf(file_.get())) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const bool is_for_loader = header.sh_type == SHT_RELA && (header.sh_flags & SHF_ALLOC) != 0;
    if (is_for_loader) ReadSection(section, header.sh_link);
  }
  std::sort(entries_->begin(), entries_->end(),
            [](const Entry& a, const Entry& b) { return a.address < b.address; });
}

const Relocations::Entry* Relocations::FirstFrom(Address address) {
  if (!entries_) ReadEntries();
  const auto found = std::partition_point(
      entries_->begin(), entries_->end(),
      [address](const Entry& entry) { return entry.address + sizeof(Address) <= address; });
  return found == entries_->end() ? nullptr : &*found;
}

std::optional<Address> Relocations::PointerAt(Address address) {
  const Entry* entry = FirstFrom(address);
  if (entry != nullptr && entry->address == address) return entry->points_to;
  const std::string_view bytes = file_.BytesAt(address);
  if (bytes.size() < sizeof(Address)) return std::nullopt;
  return Load<Address>(bytes.data());
}

bool Relocations::Rewrites(Extent code) {
  if (!has_text_relocations_) return false;
  const Entry* entry = FirstFrom(code.start);
  return entry != nullptr && entry->address < code.end;
}

}  // namespace pmud
