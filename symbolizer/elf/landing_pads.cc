#include "symbolizer/elf/landing_pads.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "common/bytes.h"

namespace pmud {
namespace {

// In .eh_frame each function has a frame description entry (FDE). Many of those share a common
// information entry (CIE), whose augmentation string has a letter for each of their extra fields.
// L stands for a pointer to the language-specific data area, which lists the landing pads.
bool HasLandingPadTables(const Dwarf_CIE& cie) {
  return std::string_view(cie.augmentation).find('L') != std::string_view::npos;
}

// Whether the FDEs give their function's address as 32 bits, relative to that field. R stands for
// the byte that says so, and is found only if it is the last.
bool HasRelativeAddresses(const Dwarf_CIE& cie) {
  const size_t size = cie.augmentation_data_size;
  return std::string_view(cie.augmentation).ends_with('R') && size != 0 &&
         cie.augmentation_data[size - 1] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

// Reads the numbers of the exception tables, each of which has one of DWARF's DW_EH_PE encodings.
class EncodedReader {
 public:
  EncodedReader(std::string_view bytes, Address address) : bytes_(bytes), address_(address) {}

  bool has_failed() const { return has_failed_; }
  Address address() const { return address_; }
  uint8_t ReadByte() { return ReadFixed<uint8_t>(); }

  uint64_t Read(uint8_t encoding) {
    constexpr uint8_t kBaseBits = 0x70;
    constexpr uint8_t kFormatBits = 0x0f;
    const Address field = address_;
    const uint64_t number = ReadInFormat(encoding & kFormatBits);
    if ((encoding & kBaseBits) == DW_EH_PE_pcrel) return number == 0 ? 0 : field + number;
    if ((encoding & kBaseBits) != DW_EH_PE_absptr) has_failed_ = true;
    return number;
  }

 private:
  uint64_t ReadInFormat(uint8_t format) {
    switch (format) {
      case DW_EH_PE_uleb128:
        return ReadUleb128();
      case DW_EH_PE_udata4:
        return ReadFixed<uint32_t>();
      case DW_EH_PE_sdata4:
        return ReadFixed<int32_t>();
      case DW_EH_PE_absptr:
      case DW_EH_PE_udata8:
      case DW_EH_PE_sdata8:
        return ReadFixed<uint64_t>();
      default:
        has_failed_ = true;
        return 0;
    }
  }

  // Each byte has seven bits of the number, and a high bit that says whether more follow.
  uint64_t ReadUleb128() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = ReadByte();
      number |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return number;
  }

  template <typename T>
  T ReadFixed() {
    if (bytes_.size() < sizeof(T)) has_failed_ = true;
    if (has_failed_) return 0;
    const auto number = Load<T>(bytes_.data());
    bytes_.remove_prefix(sizeof(T));
    address_ += sizeof(T);
    return number;
  }

  std::string_view bytes_;
  Address address_;
  bool has_failed_ = false;
};

// How the FDEs of this CIE encode the address of their table.
uint8_t TableEncodingOf(const Dwarf_CIE& cie) {
  EncodedReader data(
      {reinterpret_cast<const char*>(cie.augmentation_data), cie.augmentation_data_size}, 0);
  // P stands for the address of the personality routine.
  const std::string_view letters = cie.augmentation;
  if (letters.starts_with("zPL")) {
    data.Read(data.ReadByte());
  } else if (!letters.starts_with("zL")) {
    return DW_EH_PE_omit;
  }
  return data.ReadByte();
}

// Returns false if the table cannot be read.
bool ReadLandingPadTable(EncodedReader table, Address function, std::vector<Address>& pads) {
  const uint8_t base_encoding = table.ReadByte();
  const Address base = base_encoding == DW_EH_PE_omit ? function : table.Read(base_encoding);
  const bool has_types = table.ReadByte() != DW_EH_PE_omit;
  if (has_types) table.Read(DW_EH_PE_uleb128);
  const uint8_t encoding = table.ReadByte();
  const uint64_t bytes = table.Read(DW_EH_PE_uleb128);
  const Address end = table.address() + bytes;
  while (table.address() < end && !table.has_failed()) {
    table.Read(encoding);  // Where a run of calls begins.
    table.Read(encoding);  // Its length.
    const uint64_t pad = table.Read(encoding);
    table.Read(DW_EH_PE_uleb128);  // What is caught there.
    if (pad != 0) pads.push_back(base + pad);
  }
  return !table.has_failed();
}

}  // namespace

LandingPads::LandingPads(const ElfFile& file) : file_(file) {
  Elf_Scn* section = file.FindSection(".eh_frame");
  Elf_Data* data = elf_getdata(section, nullptr);
  GElf_Shdr header;
  if (data == nullptr || data->d_buf == nullptr || gelf_getshdr(section, &header) == nullptr) {
    // Without section headers, there may be an .eh_frame that cannot be found.
    is_complete_ = !file.CodeSections().empty();
    return;
  }
  const auto* identity = reinterpret_cast<const unsigned char*>(elf_getident(file.get(), nullptr));
  const auto* bytes = static_cast<const uint8_t*>(data->d_buf);

  std::map<Dwarf_Off, uint8_t> table_encodings;  // by CIE
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0; dwarf_next_cfi(identity, data, true, at, &next, &entry) == 0;
       at = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      if (!HasLandingPadTables(entry.cie)) continue;
      table_encodings[at] = TableEncodingOf(entry.cie);
      if (!HasRelativeAddresses(entry.cie)) is_complete_ = false;
      continue;
    }
    const Dwarf_FDE& fde = entry.fde;
    const auto encoding = table_encodings.find(fde.CIE_pointer);
    if (encoding == table_encodings.end()) continue;
    EncodedReader fields(
        {reinterpret_cast<const char*>(fde.start), static_cast<size_t>(fde.end - fde.start)},
        header.sh_addr + (fde.start - bytes));
    const Address function = fields.Read(DW_EH_PE_pcrel | DW_EH_PE_sdata4);
    if (fields.has_failed()) continue;
    fields.Read(DW_EH_PE_udata4);   // The function's length.
    fields.Read(DW_EH_PE_uleb128);  // The length of the fields that follow.
    const Address table = fields.Read(encoding->second);
    tables_[function] = fields.has_failed() ? std::nullopt : std::optional(table);
  }
}

bool LandingPads::MayBeIn(Extent function) const {
  const auto found = tables_.lower_bound(function.start);
  return !is_complete_ || (found != tables_.end() && function.Contains(found->first));
}

std::optional<std::vector<Address>> LandingPads::ReadAll() const {
  if (!is_complete_) return std::nullopt;
  std::vector<Address> pads;
  for (const auto& [function, table] : tables_) {
    if (!table) return std::nullopt;
    if (*table == 0) continue;
    if (!ReadLandingPadTable({file_.BytesAt(*table), *table}, function, pads)) return std::nullopt;
  }
  return pads;
}

}  // namespace pmud
