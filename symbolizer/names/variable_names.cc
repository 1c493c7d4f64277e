#include "symbolizer/names/variable_names.h"

#include <fmt/format.h>
#include <gelf.h>

#include <algorithm>

#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

// A mapping begins on a page, which may be before its segment does.
std::optional<Address> AddressOfCodeMapping(const ElfFile& file, uint64_t offset) {
  for (const Segment& segment : file.segments()) {
    if (segment.is_code && offset < segment.offset + segment.bytes.size())
      return segment.address - segment.offset + offset;
  }
  return std::nullopt;
}

// GCC adds a number to the symbol of a function's static variable, as in "lock.0".
std::string NameOfVariable(std::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('@'));
  const size_t dot = symbol.find_last_not_of("0123456789");
  const bool has_number = dot != std::string_view::npos && dot > 0 && symbol[dot] == '.';
  return FrameName(has_number ? symbol.substr(0, dot) : symbol);
}

}  // namespace

VariableNames::VariableNames(const ElfFile& file, const ElfFile* debug_file) : file_(file) {
  ReadSymbols(file);
  if (debug_file != nullptr) ReadSymbols(*debug_file);
  // Of several names for one address, the shortest comes last, and is the one that is found.
  std::ranges::sort(variables_, {}, [](const Variable& variable) {
    return std::pair(variable.extent.start, ~variable.symbol.size());
  });
}

void VariableNames::ReadSymbols(const ElfFile& source) {
  for (Elf_Scn* section : SectionsOf(source.get())) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym entry;
    for (int i = 1; gelf_getsym(table, i, &entry) != nullptr; ++i) {
      const bool is_defined = entry.st_shndx != SHN_UNDEF && entry.st_size > 0;
      if (!is_defined || GELF_ST_TYPE(entry.st_info) != STT_OBJECT) continue;
      const char* symbol = elf_strptr(source.get(), header.sh_link, entry.st_name);
      if (symbol == nullptr || *symbol == '\0') continue;
      variables_.push_back({{entry.st_value, entry.st_value + entry.st_size}, symbol});
    }
  }
}

std::string VariableNames::NameAt(uint64_t mapped_offset, uint64_t distance) const {
  const std::optional<Address> mapped_at = AddressOfCodeMapping(file_, mapped_offset);
  if (!mapped_at) return "";
  const Address address = *mapped_at + distance;
  const auto next = std::ranges::partition_point(
      variables_, [address](const Variable& variable) { return variable.extent.start <= address; });
  if (next == variables_.begin() || !std::prev(next)->extent.Contains(address)) return "";

  const Variable& variable = *std::prev(next);
  std::string name = NameOfVariable(variable.symbol);
  if (address > variable.extent.start)
    name += fmt::format("+{:#x}", address - variable.extent.start);
  return name;
}

}  // namespace pmud
