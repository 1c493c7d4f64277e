#include "symbolizer/elf/zstd_sections.h"

#include <gelf.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include <memory>
#include <string>
#include <vector>

namespace pmud {
namespace {

constexpr Elf64_Word kZstd = 2;  // This is ELFCOMPRESS_ZSTD, which glibc 2.36 lacks.
constexpr uint64_t kMaxGibibytes = 4;
constexpr uint64_t kAlignment = 8;

template <typename T>
std::string_view BytesOf(const T* first, size_t count = 1) {
  return {reinterpret_cast<const char*>(first), count * sizeof(T)};
}

std::string_view ContentOf(Elf_Scn* section) {
  const Elf_Data* data = elf_rawdata(section, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const char*>(data->d_buf), data->d_size};
}

// Returns nothing unless the section is compressed with zstd.
std::optional<uint64_t> UnpackedBytesOf(Elf_Scn* section) {
  GElf_Chdr header;
  if (gelf_getchdr(section, &header) == nullptr || header.ch_type != kZstd) return std::nullopt;
  return header.ch_size;
}

// Writes an ELF file with the same section table, so that the sections keep their numbers.
class Copier {
 public:
  explicit Copier(Elf* elf) : elf_(elf), out_(memfd_create("debug-info", MFD_CLOEXEC)) {}

  Result<Fd> Copy() {
    GElf_Ehdr header;
    size_t count = 0;
    if (gelf_getehdr(elf_, &header) == nullptr || elf_getshdrnum(elf_, &count) != 0 ||
        elf_getshdrstrndx(elf_, &names_) != 0) {
      return Fail("its section table is damaged");
    }
    // The header is written again at the end, when the section table's offset is known.
    PMUD_TRY(Write(BytesOf(&header)));
    std::vector<GElf_Shdr> table(count);
    for (size_t i = 0; i < count; ++i) PMUD_TRY(CopySection(i, table[i]));

    header.e_phoff = 0;
    header.e_phnum = 0;
    header.e_shoff = size_;
    PMUD_TRY(Write(BytesOf(table.data(), table.size())));
    if (lseek(out_.get(), 0, SEEK_SET) != 0) return FailErrno("it cannot be unpacked");
    PMUD_TRY(WriteAll(out_.get(), BytesOf(&header)));
    return std::move(out_);
  }

 private:
  Result<> Write(std::string_view bytes) {
    size_ += bytes.size();
    if (size_ > kMaxGibibytes << 30)
      return Fail("unpacked, it is over the limit of {} GiB", kMaxGibibytes);
    return WriteAll(out_.get(), bytes).Context("it cannot be unpacked");
  }

  Result<> CopySection(size_t index, GElf_Shdr& header) {
    Elf_Scn* section = elf_getscn(elf_, index);
    if (gelf_getshdr(section, &header) == nullptr) return Fail("its section table is damaged");
    if (index == 0 || header.sh_type == SHT_NOBITS) return Ok{};
    const char* known_name = elf_strptr(elf_, names_, header.sh_name);
    const std::string_view name = known_name == nullptr ? "" : known_name;
    // The symbols of a stripped file's variables are looked for here too.
    const bool has_symbols = header.sh_type == SHT_SYMTAB || header.sh_type == SHT_STRTAB;
    if (index != names_ && !has_symbols && name.find("debug") == std::string_view::npos) {
      header.sh_type = SHT_NOBITS;
      return Ok{};
    }
    header.sh_offset = size_;
    if (const std::optional<uint64_t> bytes = UnpackedBytesOf(section)) {
      PMUD_TRY(WriteUnpacked(name, ContentOf(section).substr(sizeof(GElf_Chdr)), *bytes));
      header.sh_flags &= ~GElf_Xword{SHF_COMPRESSED};
    } else {
      PMUD_TRY(Write(ContentOf(section)));
    }
    header.sh_size = size_ - header.sh_offset;
    const uint64_t padding_bytes = -size_ % kAlignment;
    return Write(std::string(padding_bytes, '\0'));
  }

  Result<> WriteUnpacked(std::string_view name, std::string_view packed, uint64_t bytes) {
    const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> stream(ZSTD_createDCtx(),
                                                                      ZSTD_freeDCtx);
    if (!stream) return Fail("there is no memory to unpack it");
    std::string buffer(ZSTD_DStreamOutSize(), '\0');
    ZSTD_inBuffer in{packed.data(), packed.size(), 0};
    while (bytes > 0) {
      ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
      const size_t status = ZSTD_decompressStream(stream.get(), &out, &in);
      const bool is_cut_short = out.pos == 0 && in.pos == in.size;
      if (ZSTD_isError(status) != 0 || is_cut_short || out.pos > bytes)
        return Fail("its section {} is damaged", name);
      PMUD_TRY(Write({buffer.data(), out.pos}));
      bytes -= out.pos;
    }
    return Ok{};
  }

  Elf* elf_;
  Fd out_;
  size_t names_ = 0;   // The index of the section that holds the sections' names.
  uint64_t size_ = 0;  // The bytes written so far.
};

}  // namespace

bool HasZstdSections(const ElfFile& file) {
  for (Elf_Scn* section : SectionsOf(file.get())) {
    if (UnpackedBytesOf(section)) return true;
  }
  return false;
}

Result<ElfFile> UnpackZstdSections(const ElfFile& file) {
  PMUD_ASSIGN(Fd copy, Copier(file.get()).Copy());
  return ElfFile::Open(std::move(copy), "its unpacked copy", ElfFile::Purpose::kDebugInfo);
}

}  // namespace pmud
