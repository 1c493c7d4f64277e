#include "symbolizer/elf/thread_storage.h"

#include <gelf.h>

#include <algorithm>

namespace pmud {
namespace {

using Model = ThreadAccess::Model;

struct LoaderFacts {
  bool is_program = false;
  bool needs_glibc = false;
};

LoaderFacts ReadLoaderFacts(const ElfFile& file, const GElf_Ehdr& header) {
  LoaderFacts facts{.is_program = header.e_type == ET_EXEC};
  Elf_Scn* section = file.FindSection(".dynamic");
  GElf_Shdr section_header;
  if (gelf_getshdr(section, &section_header) == nullptr) return facts;
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry) != nullptr; ++i) {
    if (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE) != 0) facts.is_program = true;
    if (entry.d_tag != DT_NEEDED) continue;
    const char* name = elf_strptr(file.get(), section_header.sh_link, entry.d_un.d_val);
    const std::string_view needed = name != nullptr ? name : "";
    if (needed == "libc.so.6" || needed.starts_with("ld-linux")) facts.needs_glibc = true;
  }
  return facts;
}

// On x86-64 the block ends at the thread pointer, and on arm64 it follows two words there. Either
// way it keeps the alignment that it has in the file.
std::optional<int64_t> DistanceOfProgramsBlock(const ElfFile& file, const GElf_Ehdr& header) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(file.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_TLS) continue;
    const uint64_t mask = std::max<uint64_t>(segment.p_align, 1) - 1;
    constexpr uint64_t kHeaderBytes = 2 * sizeof(Address);
    if (header.e_machine == EM_AARCH64)
      return kHeaderBytes + ((segment.p_vaddr - kHeaderBytes) & mask);
    return -(segment.p_memsz + (-(segment.p_vaddr + segment.p_memsz) & mask));
  }
  return std::nullopt;
}

std::optional<Model> ModelOf(uint32_t relocation_type) {
  switch (relocation_type) {
    case R_X86_64_TPOFF64:
    case R_AARCH64_TLS_TPREL:
      return Model::kOffset;
    case R_X86_64_DTPMOD64:
    case R_AARCH64_TLS_DTPMOD:
      return Model::kModule;
    case R_X86_64_TLSDESC:
    case R_AARCH64_TLSDESC:
      return Model::kDescriptor;
    default:
      return std::nullopt;
  }
}

// An entry that names the variable is best, since another file may define the same name. An entry
// that names no symbol is always about the file's own block.
void FindInRelocations(const ElfFile& file, Elf_Scn* section, uint64_t offset,
                       std::optional<ThreadAccess>& named, std::optional<ThreadAccess>& nameless) {
  GElf_Shdr header;
  if (gelf_getshdr(section, &header) == nullptr) return;
  Elf_Data* symbols = elf_getdata(elf_getscn(file.get(), header.sh_link), nullptr);
  GElf_Rela relocation;
  for (int i = 0; gelf_getrela(elf_getdata(section, nullptr), i, &relocation) != nullptr; ++i) {
    const std::optional<Model> model = ModelOf(GELF_R_TYPE(relocation.r_info));
    if (!model) continue;
    ThreadAccess access{*model, relocation.r_offset};
    const int index = static_cast<int>(GELF_R_SYM(relocation.r_info));
    GElf_Sym symbol;
    if (index == 0) {
      access.is_for_block = *model == Model::kModule;
      access.distance = static_cast<int64_t>(offset - relocation.r_addend);
      if (!nameless || *model == Model::kOffset) nameless = access;
    } else if (gelf_getsym(symbols, index, &symbol) != nullptr && symbol.st_shndx != SHN_UNDEF &&
               symbol.st_value == offset && relocation.r_addend == 0) {
      named = access;
    }
  }
}

}  // namespace

std::optional<ThreadAccess> FindThreadAccess(const ElfFile& file, uint64_t offset) {
  GElf_Ehdr header;
  if (gelf_getehdr(file.get(), &header) == nullptr) return std::nullopt;
  const LoaderFacts facts = ReadLoaderFacts(file, header);
  if (facts.is_program) {
    const std::optional<int64_t> block = DistanceOfProgramsBlock(file, header);
    if (!block) return std::nullopt;
    return ThreadAccess{.distance = static_cast<int64_t>(*block + offset)};
  }
  std::optional<ThreadAccess> named;
  std::optional<ThreadAccess> nameless;
  for (const std::string_view name : {".rela.dyn", ".rela.plt"})
    FindInRelocations(file, file.FindSection(name), offset, named, nameless);
  std::optional<ThreadAccess> access = named ? named : nameless;
  if (access) access->is_for_glibc = facts.needs_glibc;
  return access;
}

}  // namespace pmud
