#include "symbolizer/usdt/markers.h"

#include <gelf.h>

#include "common/bytes.h"
#include "common/text.h"
#include "symbolizer/elf/data_symbols.h"
#include "symbolizer/usdt/marker_operand.h"

namespace pmud {
namespace {

constexpr uint32_t kMarkerNoteType = 3;  // NT_STAPSDT

// A note begins with these. Three strings follow: the provider, the name and the arguments.
struct NoteAddresses {
  Address marker;
  Address base;  // Where the section .stapsdt.base was when the note was written.
  Address semaphore;
};

// Removes a string and its NUL from the front of `bytes`.
std::string_view TakeString(std::string_view& bytes) {
  const std::string_view text = bytes.substr(0, bytes.find('\0'));
  bytes.remove_prefix(std::min(text.size() + 1, bytes.size()));
  return text;
}

// Spaces separate the arguments, but there may also be spaces in brackets, as in "8@[sp, 16]".
std::vector<std::string_view> SplitArguments(std::string_view text) {
  std::vector<std::string_view> arguments;
  bool is_open = false;
  for (const std::string_view word : Split(text, ' ')) {
    if (!is_open) arguments.push_back(word);
    std::string_view& last = arguments.back();
    last = {last.data(), word.data() + word.size()};
    is_open = last.find('[') != std::string_view::npos && !last.ends_with(']');
  }
  return arguments;
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  if (is_negative) text.remove_prefix(1);
  const auto value = text.starts_with("0x") ? ParseNumber<uint64_t>(text.substr(2), 16)
                                            : ParseNumber<uint64_t>(text);
  if (!value) return std::nullopt;
  return static_cast<int64_t>(is_negative ? -*value : *value);
}

// `base` is the address of .stapsdt.base, if the file has that section.
std::optional<Marker> ParseNote(const ElfFile& file, std::string_view note,
                                std::optional<Address> base) {
  if (note.size() < sizeof(NoteAddresses)) return std::nullopt;
  const auto addresses = Load<NoteAddresses>(note.data());
  note.remove_prefix(sizeof addresses);
  const std::string_view provider = TakeString(note);
  const std::string_view name = TakeString(note);
  const std::string_view arguments = TakeString(note);

  // A tool that moves the sections, such as prelink, leaves the notes as they were.
  const Address moved_by = base ? *base - addresses.base : 0;
  const Address address = addresses.marker + moved_by;
  if (file.CodeAt(address).empty()) return std::nullopt;  // The linker dropped its function.
  return Marker{.where = fmt::format("{}{}:{}", kMarkerPrefix, provider, name),
                .address = address,
                .semaphore = addresses.semaphore == 0 ? 0 : addresses.semaphore + moved_by,
                .arguments = SplitArguments(arguments)};
}

}  // namespace

bool ParseDisplacement(const ElfFile& file, const Marker& marker, std::string_view text, Sum& sum) {
  bool has_symbol = false;
  for (const std::string_view term : Split(text, '+')) {
    if (const std::optional<int64_t> number = ParseInteger(term)) {
      sum.displacement += *number;
      continue;
    }
    const std::optional<DataSymbol> object = FindDataSymbol(file.get(), term);
    if (!object || has_symbol) return false;
    has_symbol = true;
    sum.displacement += static_cast<int64_t>(object->value - marker.address);
  }
  if (!has_symbol) return sum.base != kRegisters.pc;
  // The file may be loaded anywhere, so a symbol is counted from the pc. Any other base register
  // must make room for that.
  if (sum.base && sum.base != kRegisters.pc) {
    if (sum.index) return false;
    sum.index = sum.base;
    sum.scale = 1;
  }
  sum.base = kRegisters.pc;
  return true;
}

std::vector<Marker> ReadMarkers(const ElfFile& file) {
  std::optional<Address> base;
  GElf_Shdr base_section;
  if (gelf_getshdr(file.FindSection(".stapsdt.base"), &base_section) != nullptr)
    base = base_section.sh_addr;

  std::vector<Marker> markers;
  Elf_Data* notes = elf_getdata(file.FindSection(".note.stapsdt"), nullptr);
  size_t next = 0;
  while (true) {
    GElf_Nhdr header;
    size_t name_at = 0;
    size_t body_at = 0;
    next = gelf_getnote(notes, next, &header, &name_at, &body_at);
    if (next == 0) break;
    if (header.n_type != kMarkerNoteType) continue;
    const std::string_view body(static_cast<const char*>(notes->d_buf) + body_at, header.n_descsz);
    if (std::optional<Marker> marker = ParseNote(file, body, base))
      markers.push_back(*std::move(marker));
  }
  return markers;
}

MarkerArgument ParseMarkerArgument(const ElfFile& file, const Marker& marker,
                                   std::string_view text) {
  MarkerArgument argument;
  if (const size_t at = text.find('@'); at != std::string_view::npos) {
    std::string_view size = text.substr(0, at);
    text.remove_prefix(at + 1);
    argument.is_signed = size.starts_with('-');
    argument.is_float = size.ends_with('f');
    size = size.substr(argument.is_signed ? 1 : 0);
    argument.bytes = ParseNumber<uint32_t>(size.substr(0, size.find('f'))).value_or(0);
  }
  const bool has_valid_size = argument.bytes >= 1 && argument.bytes <= sizeof(uint64_t);
  const std::optional<uint32_t> vector = VectorRegisterNamed(text);
  if (has_valid_size && vector && *vector < kRegisters.vector_count) {
    argument.vector_register = vector;
  } else if (!has_valid_size || !ParseOperand(file, marker, text, argument)) {
    argument.missing = fmt::format("the marker has it at {}, which pmud cannot find", text);
  }
  if (!argument.missing.empty()) argument.bytes = sizeof(uint64_t);
  return argument;
}

std::vector<std::string> LikelyEnds(std::string_view where) {
  std::vector<std::string> names;
  for (const std::string_view start : {"start", "begin", "entry", "enter"}) {
    if (!where.ends_with(start)) continue;
    for (const char* end : {"done", "end", "return", "exit", "finish", "stop", "leave"}) {
      names.push_back(std::string(where.substr(0, where.size() - start.size())) + end);
    }
  }
  return names;
}

}  // namespace pmud
