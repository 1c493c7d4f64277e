#include "symbolizer/names/symbol_table.h"

#include <gelf.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

// Set in a symbol's entry of .gnu.version unless it is the default version.
constexpr uint16_t kOldVersionBit = 0x8000;

struct Section {
  GElf_Shdr header{};
  Elf_Data* data = nullptr;
};

Section SectionOfType(Elf* elf, uint32_t type) {
  for (Elf_Scn* section : SectionsOf(elf)) {
    Section found;
    if (gelf_getshdr(section, &found.header) == nullptr || found.header.sh_type != type) continue;
    found.data = elf_getdata(section, nullptr);
    return found;
  }
  return {};
}

std::string_view StringAt(Elf* elf, const Section& section, size_t offset) {
  const char* text = elf_strptr(elf, section.header.sh_link, offset);
  return text == nullptr ? "" : text;
}

std::map<uint16_t, std::string_view> VersionNames(Elf* elf) {
  std::map<uint16_t, std::string_view> names;
  const Section section = SectionOfType(elf, SHT_GNU_verdef);
  GElf_Verdef version;
  for (size_t at = 0; gelf_getverdef(section.data, static_cast<int>(at), &version) != nullptr;) {
    GElf_Verdaux name;
    if ((version.vd_flags & VER_FLG_BASE) == 0 &&
        gelf_getverdaux(section.data, static_cast<int>(at + version.vd_aux), &name) != nullptr) {
      names[version.vd_ndx] = StringAt(elf, section, name.vda_name);
    }
    at += version.vd_next;
    if (version.vd_next == 0 || at >= section.data->d_size) break;
  }
  return names;
}

// In .symtab the version is a part of the name: name@OLD or name@@DEFAULT.
void SplitVersion(Symbol& symbol) {
  const size_t at = symbol.name.find('@');
  if (at == std::string_view::npos || at == 0) return;
  symbol.version = symbol.name.substr(at + 1);
  symbol.name = symbol.name.substr(0, at);
  symbol.is_old_version = !symbol.version.starts_with('@');
  if (!symbol.is_old_version) symbol.version.remove_prefix(1);
}

// Orders by address, and then puts the best-known name first: inet_pton before __inet_pton before
// __GI___inet_pton, and free before the obsolete cfree.
bool ComesFirst(const Symbol& a, const Symbol& b) {
  if (a.address != b.address) return a.address < b.address;
  if (a.is_exported != b.is_exported) return a.is_exported;
  if (a.is_old_version != b.is_old_version) return b.is_old_version;
  const auto rank = [](const Symbol& symbol) {
    const size_t leading_underscores = symbol.name.find_first_not_of('_');
    return std::tuple(leading_underscores, symbol.name.size(), symbol.name);
  };
  return rank(a) < rank(b);
}

}  // namespace

bool SymbolTable::IsFunctionStart(Address address) const {
  return std::binary_search(starts_.begin(), starts_.end(), address);
}

bool SymbolTable::HasUnwindInfo(Address start) const {
  return std::binary_search(with_unwind_info_.begin(), with_unwind_info_.end(), start);
}

SymbolTable::SymbolTable(const ElfFile& file, const ElfFile* debug_file, const GoTable& go_table)
    : file_(file), with_unwind_info_(file.FunctionsWithUnwindInfo()), starts_(with_unwind_info_) {
  ReadSymbols(file, go_table);
  if (debug_file != nullptr) ReadSymbols(*debug_file, go_table);
  std::sort(symbols_.begin(), symbols_.end(), ComesFirst);
  AddFunctionsKnownOnlyToGo(go_table);
  CollectStarts();
}

// CollectStarts has not run yet, so a symbol without a size is measured by the unwind information.
void SymbolTable::AddFunctionsKnownOnlyToGo(const GoTable& go_table) {
  std::vector<Symbol> only_in_go;
  for (const GoTable::Function& function : go_table.functions()) {
    // Where the two tables disagree, the symbol keeps its name, and SiteCheck refuses it.
    const Symbol* around = SymbolAround(function.start);
    const bool has_symbol =
        around != nullptr && (around->size != 0 || around->address == function.start);
    if (has_symbol || function.name.empty() || file_.CodeAt(function.start).empty()) continue;
    only_in_go.push_back({.address = function.start,
                          .size = function.end - function.start,
                          .name = function.name,
                          .is_from_go_table = true});
  }
  const auto added = symbols_.insert(symbols_.end(), only_in_go.begin(), only_in_go.end());
  std::sort(added, symbols_.end(), ComesFirst);
  std::inplace_merge(symbols_.begin(), added, symbols_.end(), ComesFirst);
}

// Adds to the starts that the unwind information gave.
void SymbolTable::CollectStarts() {
  for (const Symbol& symbol : symbols_) starts_.push_back(symbol.address);
  const Address entry = file_.entry();
  if (entry != 0 && !file_.CodeAt(entry).empty()) starts_.push_back(entry);
  // Where stubs have no unwind information, they would seem part of _init, which has no size.
  for (const ElfFile::Stubs& stubs : file_.FindStubs()) starts_.push_back(stubs.start);
  std::sort(starts_.begin(), starts_.end());
  starts_.erase(std::unique(starts_.begin(), starts_.end()), starts_.end());
}

void SymbolTable::ReadSymbols(const ElfFile& source, const GoTable& go_table) {
  Elf* elf = source.get();
  const std::map<uint16_t, std::string_view> version_names = VersionNames(elf);
  Elf_Data* versions = SectionOfType(elf, SHT_GNU_versym).data;

  for (const uint32_t table_type : {SHT_DYNSYM, SHT_SYMTAB}) {
    const Section table = SectionOfType(elf, table_type);
    GElf_Sym entry;
    for (int i = 1; gelf_getsym(table.data, i, &entry) != nullptr; ++i) {
      const int type = GELF_ST_TYPE(entry.st_info);
      if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) continue;
      Symbol symbol{.address = entry.st_value,
                    .size = entry.st_size,
                    .name = StringAt(elf, table, entry.st_name),
                    .is_exported = table_type == SHT_DYNSYM,
                    .is_ifunc = type == STT_GNU_IFUNC};
      GElf_Versym version = 0;
      if (!symbol.is_exported) {
        SplitVersion(symbol);
      } else if (gelf_getversym(versions, i, &version) != nullptr) {
        symbol.is_old_version = (version & kOldVersionBit) != 0;
        const auto name = version_names.find(version & ~kOldVersionBit);
        if (name != version_names.end()) symbol.version = name->second;
      }

      // An import is told by its section, since it may have an address: that of its PLT stub.
      if (entry.st_shndx == SHN_UNDEF) {
        imports_.push_back(symbol.name);
        continue;
      }
      symbol.is_cold_fragment = HasColdSuffix(symbol.name) && !go_table.IsGoCode(symbol.address);
      // Clang gives the fragments of a function no type, just as a plain label has none.
      // Nor has musl's _start.
      const bool is_label =
          type == STT_NOTYPE && !symbol.is_cold_fragment && symbol.name != "_start";
      if (!is_label && !symbol.name.empty() && !file_.CodeAt(symbol.address).empty())
        symbols_.push_back(symbol);
    }
  }
}

std::optional<Extent> SymbolTable::RangeBetweenStarts(Address address) const {
  const auto next = std::upper_bound(starts_.begin(), starts_.end(), address);
  if (next == starts_.begin()) return std::nullopt;
  const Address start = *std::prev(next);
  Extent range{start, start + file_.CodeAt(start).size()};
  if (next != starts_.end()) range.end = std::min(range.end, *next);
  if (!range.Contains(address)) return std::nullopt;
  return range;
}

Extent SymbolTable::ExtentOf(const Symbol& symbol) const {
  if (symbol.size == 0) return RangeBetweenStarts(symbol.address).value_or(Extent{});
  return {symbol.address,
          symbol.address + std::min<uint64_t>(symbol.size, file_.CodeAt(symbol.address).size())};
}

std::span<const Symbol> SymbolTable::SymbolsAt(Address start) const {
  const auto [first, last] =
      std::equal_range(symbols_.begin(), symbols_.end(), Symbol{start},
                       [](const Symbol& a, const Symbol& b) { return a.address < b.address; });
  return {first, last};
}

const Symbol* SymbolTable::SymbolAround(Address address) const {
  const auto next =
      std::partition_point(symbols_.begin(), symbols_.end(),
                           [address](const Symbol& symbol) { return symbol.address <= address; });
  if (next == symbols_.begin()) return nullptr;
  for (const Symbol& alias : SymbolsAt(std::prev(next)->address)) {
    if (ExtentOf(alias).Contains(address)) return &alias;
  }
  return nullptr;
}

Extent SymbolTable::ExtentAround(Address address) const {
  if (const Symbol* symbol = SymbolAround(address)) return ExtentOf(*symbol);
  const Extent range = RangeBetweenStarts(address).value_or(Extent{});
  // What follows the end of a named function is not part of it.
  return SymbolAround(range.start) == nullptr ? range : Extent{};
}

const Symbol* SymbolTable::Export(std::string_view name) const {
  const auto found = std::find_if(symbols_.begin(), symbols_.end(), [name](const Symbol& symbol) {
    return symbol.is_exported && !symbol.is_old_version && symbol.name == name;
  });
  return found == symbols_.end() ? nullptr : &*found;
}

std::optional<std::string_view> SymbolTable::Import(std::string_view name) const {
  for (const std::string_view import : imports_) {
    const SourceName source = ToSourceName(import);
    if (name == import || name == source.plain || name == source.signature) return import;
  }
  return std::nullopt;
}

std::vector<std::string> DefinedForProcess(const ElfFile& file,
                                           const std::set<std::string_view>& names) {
  Elf* elf = file.get();
  // The first entry of a symbol table is a dummy.
  const bool has_dynamic_symbols = SectionOfType(elf, SHT_DYNSYM).header.sh_size > sizeof(GElf_Sym);
  const bool is_static =
      file.entry() != 0 && file.FindSection(".interp") == nullptr && !has_dynamic_symbols;
  const Section table = SectionOfType(elf, is_static ? SHT_SYMTAB : SHT_DYNSYM);
  Elf_Data* versions = SectionOfType(elf, SHT_GNU_versym).data;
  std::vector<std::string> defined;
  GElf_Sym entry;
  for (int i = 1; gelf_getsym(table.data, i, &entry) != nullptr; ++i) {
    GElf_Versym version = 0;
    gelf_getversym(versions, i, &version);
    if (entry.st_shndx == SHN_UNDEF || (version & kOldVersionBit) != 0) continue;
    const std::string_view name = StringAt(elf, table, entry.st_name);
    if (names.contains(name)) defined.emplace_back(name);
  }
  return defined;
}

}  // namespace pmud
