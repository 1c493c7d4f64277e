#include "symbolizer/elf/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>

#include "common/bytes.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/arch/processor.h"

namespace pmud {
namespace {

Error NotElf(std::string_view bytes, std::string_view name) {
  if (bytes.starts_with("#!")) {
    return Fail("{} is a script, not an ELF file. Probe its interpreter instead.", name);
  }
  return Fail("{} is not an ELF file. Name a compiled program or a shared library.", name);
}

Error Damaged(std::string_view name) {
  return Fail("{} is cut short or damaged. Copy or build it again.", name);
}

}  // namespace

SectionsOf::Iterator SectionsOf::begin() const { return {elf_, elf_nextscn(elf_, nullptr)}; }

SectionsOf::Iterator& SectionsOf::Iterator::operator++() {
  section = elf_nextscn(elf, section);
  return *this;
}

ElfFile::ElfFile(Fd file, Elf* elf) : file_(std::move(file)), elf_(elf, elf_end) {}

Result<ElfFile> ElfFile::Open(Fd file, std::string_view name, Purpose purpose) {
  elf_version(EV_CURRENT);
  Elf* elf = elf_begin(file.get(), ELF_C_READ_MMAP, nullptr);
  ElfFile opened(std::move(file), elf);
  PMUD_TRY(opened.MapBytes().Context(name));
  GElf_Ehdr header;
  if (elf_kind(elf) != ELF_K_ELF || gelf_getehdr(elf, &header) == nullptr)
    return NotElf(opened.bytes_, name);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kElfMachine) {
    return Fail("{} is {}. pmud probes 64-bit {} code only.", name,
                header.e_ident[EI_CLASS] == ELFCLASS32 ? "a 32-bit file" : "for another processor",
                kProcessorName);
  }
  if (purpose == Purpose::kDebugInfo) return opened;
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) {
    return Fail("{} is not a program or a shared library. Name the file that it is linked into.",
                name);
  }
  opened.entry_ = header.e_entry;
  PMUD_TRY(opened.ReadSegments(name));
  return opened;
}

// Code must not be read through libelf's own mapping, which is private. When a probe is for all
// processes, the kernel writes its breakpoint into every private mapping of the file. It leaves
// shared mappings, such as this one, alone.
Result<> ElfFile::MapBytes() {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0 || status.st_size == 0) return Ok{};
  PMUD_ASSIGN(mapping_, MapDescriptor<char>(file_.get(), status.st_size, PROT_READ));
  bytes_ = {mapping_.get(), static_cast<size_t>(status.st_size)};
  return Ok{};
}

Result<> ElfFile::ReadSegments(std::string_view name) {
  const std::string_view file = bytes_;
  size_t count = 0;
  elf_getphdrnum(get(), &count);
  for (size_t i = 0; i < count; ++i) {
    GElf_Phdr header;
    if (gelf_getphdr(get(), static_cast<int>(i), &header) == nullptr) break;
    if (header.p_type != PT_LOAD && header.p_type != PT_GNU_EH_FRAME) continue;
    if (header.p_filesz == 0) continue;
    if (header.p_offset > file.size() || header.p_filesz > file.size() - header.p_offset)
      return Damaged(name);
    const Segment segment{.address = header.p_vaddr,
                          .offset = header.p_offset,
                          .bytes = file.substr(header.p_offset, header.p_filesz),
                          .memory_bytes = header.p_memsz,
                          .is_code = (header.p_flags & PF_X) != 0,
                          .is_writable = (header.p_flags & PF_W) != 0};
    if (header.p_type == PT_LOAD) {
      segments_.push_back(segment);
    } else {
      eh_frame_header_ = segment;
    }
  }
  if (segments_.empty()) return Damaged(name);
  return Ok{};
}

const Segment* ElfFile::SegmentAt(Address address) const {
  for (const Segment& segment : segments_) {
    if (address - segment.address < segment.bytes.size()) return &segment;
  }
  return nullptr;
}

std::optional<Address> ElfFile::AddressOf(FileOffset offset) const {
  for (const Segment& segment : segments_) {
    const uint64_t inside = static_cast<uint64_t>(offset) - segment.offset;
    if (inside < segment.bytes.size()) return segment.address + inside;
  }
  return std::nullopt;
}

std::optional<FileOffset> ElfFile::OffsetOf(Address address) const {
  const Segment* segment = SegmentAt(address);
  if (segment == nullptr) return std::nullopt;
  return FileOffset{segment->offset + (address - segment->address)};
}

std::string_view ElfFile::CodeAt(Address address) const {
  const Segment* segment = SegmentAt(address);
  if (segment == nullptr || !segment->is_code) return {};
  return segment->bytes.substr(address - segment->address);
}

bool ElfFile::IsWritable(Address address) const {
  const Segment* segment = SegmentAt(address);
  return segment != nullptr && segment->is_writable;
}

std::string_view ElfFile::BytesAt(Address address) const {
  const Segment* segment = SegmentAt(address);
  return segment == nullptr ? "" : segment->bytes.substr(address - segment->address);
}

std::vector<PossibleBranch> ElfFile::FindLongBranches(
    const std::function<bool(Address)>& is_wanted) const {
  std::vector<PossibleBranch> kept;
  for (const Segment& segment : segments_) {
    if (!segment.is_code) continue;
    for (const PossibleBranch& branch :
         FindPossibleBranches(segment.bytes, segment.address, Reach::kLong)) {
      if (!is_wanted || is_wanted(branch.destination)) kept.push_back(branch);
    }
  }
  std::sort(kept.begin(), kept.end());
  return kept;
}

std::vector<ElfFile::Stubs> ElfFile::FindStubs() const {
  std::vector<Stubs> found;
  const auto add_section = [&](std::string_view name, uint64_t header_bytes) {
    GElf_Shdr section;
    if (gelf_getshdr(FindSection(name), &section) == nullptr || CodeAt(section.sh_addr).empty())
      return;
    found.push_back({.start = section.sh_addr,
                     .first_stub = section.sh_addr + header_bytes,
                     .end = section.sh_addr + section.sh_size});
  };
  const uint64_t plt_header_bytes = kElfMachine == EM_AARCH64 ? 32 : 16;
  const bool has_loader = FindSection(".dynamic") != nullptr;
  add_section(".plt", has_loader ? plt_header_bytes : 0);
  add_section(".iplt", 0);
  return found;
}

std::vector<Extent> ElfFile::CodeSections() const {
  std::vector<Extent> sections;
  for (Elf_Scn* section : SectionsOf(get())) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_size == 0) continue;
    if ((header.sh_flags & SHF_EXECINSTR) != 0)
      sections.push_back({header.sh_addr, header.sh_addr + header.sh_size});
  }
  std::sort(sections.begin(), sections.end(),
            [](const Extent& a, const Extent& b) { return a.start < b.start; });
  return sections;
}

Elf_Scn* ElfFile::FindSection(std::string_view name) const {
  size_t names = 0;
  if (elf_getshdrstrndx(get(), &names) != 0) return nullptr;
  for (Elf_Scn* section : SectionsOf(get())) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type == SHT_NOBITS) continue;
    const char* own_name = elf_strptr(get(), names, header.sh_name);
    if (own_name != nullptr && own_name == name) return section;
  }
  return nullptr;
}

std::string_view ElfFile::BuildId() const {
  constexpr ssize_t kMinBytes = 2;  // A debug file's path takes one for its folder.
  constexpr ssize_t kMaxBytes = 64;
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(get(), &id);
  if (size < kMinBytes || size > kMaxBytes) return {};
  return {static_cast<const char*>(id), static_cast<size_t>(size)};
}

std::string_view ElfFile::RunPath() const {
  Elf_Scn* section = FindSection(".dynamic");
  GElf_Shdr header;
  GElf_Dyn entry;
  if (gelf_getshdr(section, &header) == nullptr) return {};
  for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry) != nullptr; ++i) {
    if (entry.d_tag != DT_RUNPATH && entry.d_tag != DT_RPATH) continue;
    if (const char* path = elf_strptr(get(), header.sh_link, entry.d_un.d_val)) return path;
  }
  return {};
}

uint32_t ElfFile::Crc32() const {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes_.data()), bytes_.size());
}

std::vector<Address> ElfFile::FunctionsWithUnwindInfo() const {
  // The format allows other encodings, but linkers write only this one. A table follows it, in
  // which each entry has the offset of a function and that of its FDE.
  struct Header {
    uint8_t version, pointer_encoding, count_encoding, table_encoding;
    int32_t eh_frame;
    uint32_t count;
  };
  constexpr size_t kEntryBytes = 2 * sizeof(int32_t);
  if (!eh_frame_header_ || eh_frame_header_->bytes.size() < sizeof(Header)) return {};
  const auto header = Load<Header>(eh_frame_header_->bytes.data());
  const std::string_view table = eh_frame_header_->bytes.substr(sizeof(Header));
  const bool has_known_layout = header.version == 1 &&
                                header.pointer_encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) &&
                                header.count_encoding == DW_EH_PE_udata4 &&
                                header.table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
  if (!has_known_layout || header.count > table.size() / kEntryBytes) return {};

  std::vector<Address> starts;
  for (size_t i = 0; i < header.count; ++i) {
    starts.push_back(eh_frame_header_->address + Load<int32_t>(&table[i * kEntryBytes]));
  }
  return starts;
}

}  // namespace pmud
