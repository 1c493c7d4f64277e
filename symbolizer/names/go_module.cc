#include "symbolizer/names/go_module.h"

#include <gelf.h>

#include <algorithm>

namespace pmud {
namespace {

// Offsets in runtime.moduledata, which have been the same since Go 1.16.
enum ModuleData : uint64_t {
  kTable = 0,
  kNamesField = 8,
  kLowestPc = 160,
  kHighestPc = 168,
  kText = 176,
};

// Where a table may begin. Without a section that says so there may be several, because other bytes
// can look like a header, as in a program that embeds another.
std::vector<Address> PossibleTables(const ElfFile& file) {
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
    GElf_Shdr section;
    if (gelf_getshdr(file.FindSection(name), &section) != nullptr) return {section.sh_addr};
  }
  std::vector<Address> found;
  for (const Segment& segment : file.segments()) {
    for (uint64_t at = segment.FirstAlignedOffset(); at < segment.bytes.size();
         at += sizeof(Address)) {
      if (GoTable::ReadHeader(segment.bytes.substr(at))) found.push_back(segment.address + at);
    }
  }
  return found;
}

// The module data is recognized by its first two fields, which point to a table and to its names.
std::optional<Address> FindModuleData(const ElfFile& file, Relocations& relocations,
                                      const std::vector<Address>& tables) {
  for (const Segment& segment : file.segments()) {
    if (!segment.is_writable) continue;
    for (uint64_t at = segment.FirstAlignedOffset(); at < segment.bytes.size();
         at += sizeof(Address)) {
      const Address data = segment.address + at;
      const Address table = relocations.PointerAt(data + kTable).value_or(0);
      if (!std::binary_search(tables.begin(), tables.end(), table)) continue;
      const std::optional<GoTable::Header> header = GoTable::ReadHeader(file.BytesAt(table));
      if (header && relocations.PointerAt(data + kNamesField) == table + header->names_offset)
        return data;
    }
  }
  return std::nullopt;
}

}  // namespace

bool IsGoFile(const ElfFile& file) {
  return file.FindSection(".go.buildinfo") != nullptr || file.FindSection(".gopclntab") != nullptr;
}

Result<GoTable> FindGoTable(const ElfFile& file, Relocations& relocations) {
  if (!IsGoFile(file)) return GoTable("", 0);
  const std::vector<Address> tables = PossibleTables(file);
  if (tables.empty() || !GoTable::ReadHeader(file.BytesAt(tables.front())))
    return Fail("it is not in a form that pmud knows, which are those of Go 1.18 to 1.26");
  const std::optional<Address> data = FindModuleData(file, relocations, tables);
  if (!data) return Fail("no module data refers to it, so nothing confirms its addresses");

  const auto field = [&](ModuleData offset) {
    return relocations.PointerAt(*data + offset).value_or(0);
  };
  const Address text = field(kText);
  const Address text_in_header =
      relocations.PointerAt(field(kTable) + GoTable::kTextField).value_or(0);
  if (text_in_header != 0 && text_in_header != text) {
    return Fail("it says that Go's code begins at {:#x}, but the module data says {:#x}",
                text_in_header, text);
  }

  GoTable table(file.BytesAt(field(kTable)), text);
  if (table.functions().empty()) return Fail("it has no functions");
  const Extent code{table.functions().front().start, table.functions().back().end};
  if (code.start != field(kLowestPc) || code.end != field(kHighestPc)) {
    return Fail("it has functions from {:#x} to {:#x}, but the module data says {:#x} to {:#x}",
                code.start, code.end, field(kLowestPc), field(kHighestPc));
  }
  return table;
}

}  // namespace pmud
