#include "symbolizer/python/python_file.h"

#include <fmt/core.h>
#include <gelf.h>

#include <algorithm>
#include <array>
#include <map>

#include "abi/python.h"
#include "common/bytes.h"

namespace pmud {
namespace {

constexpr uint32_t kFirstMinor = 11;

// The offsets come from each release's headers.
constexpr pmud_python_layout kLayout311{.first_interpreter = 40,
                                        .next_interpreter = 0,
                                        .first_thread = 16,
                                        .thread_id = 152,
                                        .cframe = 56,
                                        .current_frame = 8,
                                        .previous_cframe = 16,
                                        .frame_code = 32,
                                        .frame_previous = 48,
                                        .frame_instruction = 56,
                                        .frame_owner = 69,
                                        // Code has no version yet, but a function has.
                                        .frame_versioned = 0,
                                        .version = 128,
                                        .witness = 128,
                                        .code_first_line = 72,
                                        .code_first_traceable = 168,
                                        .code_instructions = 184,
                                        .ascii_data = 48,
                                        .compact_data = 72};

constexpr pmud_python_layout Layout312() {
  return {.first_interpreter = 40,
          .next_interpreter = 0,
          .first_thread = 72,
          .thread_id = 136,
          .cframe = 56,
          .current_frame = 0,
          .frame_code = 0,
          .frame_previous = 8,
          .frame_instruction = 56,
          .frame_owner = 70,
          .frame_versioned = 0,
          .version = 92,
          .witness = PMUD_PYTHON_CODE_TABLE,
          .code_first_line = 68,
          .code_first_traceable = 176,
          .code_instructions = 192,
          .ascii_data = 40,
          .compact_data = 56};
}

// ReadPublishedOffsets fills in the way to a thread's frames.
constexpr pmud_python_layout Layout313() {
  pmud_python_layout layout = Layout312();
  layout.cframe = 0;
  layout.code_first_traceable = 184;
  layout.code_instructions = 200;
  return layout;
}

constexpr pmud_python_layout Layout314() {
  pmud_python_layout layout = Layout313();
  layout.frame_owner = 74;
  layout.code_first_traceable = 192;
  layout.code_instructions = 208;
  return layout;
}

constexpr std::array kLayouts{kLayout311, Layout312(), Layout313(), Layout314()};

using Symbols = std::map<std::string_view, Address>;

// A program that embeds Python may export nothing, so its full symbol table is read too. Only a
// file that has Python's own section is worth that.
Symbols FindPythonSymbols(const ElfFile& file, bool has_runtime_section) {
  constexpr auto kWanted = std::to_array<std::string_view>(
      {"_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx", "_PyRuntime", "Py_Version", "PyCode_Type",
       "_Py_NegativeRefcount", "_Py_MergeZeroLocalRefcount"});
  Symbols found;
  for (Elf_Scn* section : SectionsOf(file.get())) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if (header.sh_type != SHT_DYNSYM && !(header.sh_type == SHT_SYMTAB && has_runtime_section))
      continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym entry;
    for (int i = 1; gelf_getsym(table, i, &entry) != nullptr; ++i) {
      if (entry.st_shndx == SHN_UNDEF) continue;
      const char* name = elf_strptr(file.get(), header.sh_link, entry.st_name);
      if (name == nullptr || (name[0] != 'P' && name[0] != '_')) continue;
      const auto* wanted = std::ranges::find(kWanted, std::string_view(name));
      if (wanted != kWanted.end()) found[*wanted] = entry.st_value;
    }
  }
  return found;
}

// Returns 0 if the file has no word there.
uint64_t WordAt(const ElfFile& file, Address address) {
  const std::string_view bytes = file.BytesAt(address);
  return bytes.size() < sizeof(uint64_t) ? 0 : Load<uint64_t>(bytes.data());
}

// From 3.13, _PyRuntime begins with a table of offsets for debuggers. Those that are read here lie
// in large structs, which change with the options of a build and with a release's patch level.
bool ReadPublishedOffsets(const ElfFile& file, Address runtime, uint32_t minor,
                          pmud_python_layout& layout) {
  if (!file.BytesAt(runtime).starts_with("xdebugpy")) return false;
  const Address thread_part = runtime + (minor == 13 ? 184 : 208);
  const std::array<std::pair<__u16*, Address>, 5> fields{{{&layout.first_interpreter, runtime + 40},
                                                          {&layout.next_interpreter, runtime + 64},
                                                          {&layout.first_thread, runtime + 72},
                                                          {&layout.current_frame, thread_part},
                                                          {&layout.thread_id, thread_part + 8}}};
  for (const auto& [field, address] : fields) {
    const uint64_t offset = WordAt(file, address);
    if (offset == 0 || offset > UINT16_MAX) return false;
    *field = offset;
  }
  constexpr uint64_t kThreadPartToOwner = 80;
  return WordAt(file, thread_part + kThreadPartToOwner) == layout.frame_owner;
}

sym::Python Unsupported(std::string what) {
  sym::Python python;
  python.set_unsupported(std::move(what));
  return python;
}

sym::Python DescribePython(const ElfFile& file, Symbols& symbols,
                           const pmud_python_layout& layout) {
  const Address loop = symbols["_PyEval_EvalFrameDefault"];
  pmud_python description{
      .loop_offset = static_cast<uint64_t>(file.OffsetOf(loop).value_or(FileOffset())),
      .loop_address = loop,
      .runtime_address = symbols["_PyRuntime"],
      .image_start = UINT64_MAX,
      .layout = layout};
  Address image_end = 0;
  for (const Segment& segment : file.segments()) {
    description.image_start = std::min<Address>(description.image_start, segment.address);
    image_end = std::max(image_end, segment.address + segment.bytes.size());
  }
  description.image_bytes = image_end - description.image_start;

  sym::Python python;
  AppendBytes(*python.mutable_description(), description);
  return python;
}

}  // namespace

sym::Python FindPython(const ElfFile& file) {
  const bool has_runtime_section = file.FindSection(".PyRuntime") != nullptr;
  Symbols symbols = FindPythonSymbols(file, has_runtime_section);
  if (!symbols.contains("_PyEval_EvalFrameDefault") && !symbols.contains("PyEval_EvalFrameEx"))
    return has_runtime_section ? Unsupported("a Python that has no symbols at all") : sym::Python();
  if (!symbols.contains("Py_Version")) return Unsupported("a Python older than 3.11");

  // Its bytes are the major and the minor version, the patch level, and the stage of the release.
  const auto version = static_cast<uint32_t>(WordAt(file, symbols["Py_Version"]));
  const uint32_t major = version >> 24;
  const uint32_t minor = version >> 16 & 0xff;
  const bool is_final = (version & 0xf0) == 0xf0;
  const std::string name = fmt::format("Python {}.{}", major, minor);
  if (major != 3 || minor - kFirstMinor >= kLayouts.size()) return Unsupported(name);
  if (!is_final) return Unsupported("a pre-release of " + name);
  if (symbols.contains("_Py_MergeZeroLocalRefcount"))
    return Unsupported("a free-threaded build of " + name);
  if (symbols.contains("_Py_NegativeRefcount")) return Unsupported("a debug build of " + name);

  pmud_python_layout layout = kLayouts[minor - kFirstMinor];
  const uint64_t code_bytes = WordAt(file, symbols["PyCode_Type"] + PMUD_PYTHON_TYPE_BASIC_SIZE);
  const bool is_as_expected =
      code_bytes == layout.code_instructions && symbols.contains("_PyRuntime") &&
      symbols.contains("_PyEval_EvalFrameDefault") &&
      (minor < 13 || ReadPublishedOffsets(file, symbols["_PyRuntime"], minor, layout));
  if (!is_as_expected) return Unsupported("an unusual build of " + name);
  return DescribePython(file, symbols, layout);
}

}  // namespace pmud
