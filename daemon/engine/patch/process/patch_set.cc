#include "daemon/engine/patch/process/patch_set.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "abi/arch.h"
#include "daemon/engine/patch/memory/patch_table.h"
#include "daemon/engine/patch/process/jumps.h"
#include "daemon/files/content_hash.h"

namespace pmud {
namespace {

constexpr uint64_t kLowestMappableAddress = 1 << 16;
constexpr uint64_t kReachBytes = PMUD_JUMP_REACH_BYTES;

uint64_t PageOf(uint64_t address) { return address - address % PMUD_PAGE_BYTES; }

// `undos` are in one page, in the order of their addresses.
//
// Few writes are quicker than many, so one write also covers the bytes between two patches. It must
// not cover a uprobe's breakpoint, which the kernel may be removing at the same time.
Result<> EditPage(const ProcessMemory& memory, std::span<const pmud_undo> undos, Edit edit) {
  const uint64_t start = undos.front().address;
  std::string code = memory.Read(start, undos.back().address + undos.back().bytes - start);
  // The part of `code` that has been changed, and has yet to be written.
  size_t changed_start = 0;
  size_t changed_end = 0;
  const auto write_changed = [&]() -> Result<> {
    if (changed_end == 0) return Ok{};
    return memory.Write(start + changed_start,
                        std::string_view(code).substr(changed_start, changed_end - changed_start));
  };
  for (const pmud_undo& undo : undos) {
    const size_t at = undo.address - start;
    const uint8_t* from = edit == Edit::kPutOn ? undo.original : undo.patched;
    const uint8_t* to = edit == Edit::kPutOn ? undo.patched : undo.original;
    if (at + undo.bytes > code.size() || std::memcmp(&code[at], from, undo.bytes) != 0) continue;
    if (changed_end == 0 || code.find(kBreakpoint, changed_end) < at) {
      PMUD_TRY(write_changed());
      changed_start = at;
    }
    std::memcpy(&code[at], to, undo.bytes);
    changed_end = at + undo.bytes;
  }
  return write_changed();
}

}  // namespace

bool PatchSet::IsSuccessorOf(const PatchSet& earlier) const {
  for (const PatchSet* set = replaces.get(); set != nullptr; set = set->replaces.get()) {
    if (set == &earlier) return true;
  }
  return false;
}

std::vector<uint64_t> PatchSet::FindLoadBiases(const std::vector<Mapping>& mappings) const {
  std::vector<Mapping> code = CodeMappingsOf(file->fd(), mappings);
  std::erase_if(code, std::mem_fn(&Mapping::is_writable_or_shared));
  std::vector<uint64_t> biases;
  if (patches.windows().empty()) return biases;
  const sym::Window& first = patches.windows(0);
  for (const Mapping& mapping : code) {
    const std::optional<uint64_t> address = AddressOfOffset(mapping, first.offset());
    if (!address) continue;
    const uint64_t bias = *address - first.address();
    // The loader may have mapped only some of the file's code so far.
    const auto is_mapped = [&](const sym::Window& window) {
      return std::ranges::any_of(code, [&](const Mapping& part) {
        return AddressOfOffset(part, window.offset()) == bias + window.address();
      });
    };
    if (std::ranges::all_of(patches.windows(), is_mapped)) biases.push_back(bias);
  }
  return biases;
}

std::set<uint64_t> PatchSet::FindChangedBytes(const ProcessMemory& memory, uint64_t bias,
                                              Place place) const {
  PageReader pages(memory);
  std::set<uint64_t> changed;
  for (const sym::Window& window : patches.windows()) {
    const std::string& original = window.original();
    const std::string running = pages.Read(bias + (window.*place)(), original.size());
    for (size_t i = 0; i < original.size(); ++i) {
      if (i >= running.size() || running[i] != original[i]) changed.insert(window.offset() + i);
    }
  }
  return changed;
}

bool PatchSet::HasFileChanged() const {
  return file->WasOverwritten() && (!content_hash || HashContent(file->fd()) != content_hash);
}

const sym::Window* PatchSet::FirstJump() const {
  const auto found = std::ranges::find_if(patches.windows(), [](const sym::Window& window) {
    return window.jump().size() == PMUD_JUMP_BYTES;
  });
  return found == patches.windows().end() ? nullptr : &*found;
}

std::string LinkedJump(const sym::Window& window, uint64_t bias, uint64_t stubs_address) {
  std::string jump = window.jump();
  if (jump.size() == PMUD_JUMP_BYTES) MoveDestinationOfJump(jump.data(), stubs_address - bias);
  return jump;
}

size_t PatchSet::MappingBytes() const {
  const size_t bytes = (1 + hooks.size()) * sizeof(pmud_hook) + patches.stubs().size() +
                       patches.windows_size() * sizeof(pmud_undo);
  const size_t page_bytes = getpagesize();
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

// The stack grows into the top of its gap, and the heap into the bottom of its own. So this takes
// the top of the highest gap below the file, or failing that the top of one above it. The last
// resort is the bottom of the stack's gap, of which the kernel leaves at least 128 MB.
Result<uint64_t> PatchSet::FindRoom(const std::vector<Mapping>& mappings, uint64_t bias) const {
  constexpr uint64_t kFarFromStackBytes = uint64_t{2} << 30;
  constexpr uint64_t kLeastStackBytes = 100 << 20;
  const uint64_t page_bytes = getpagesize();
  const uint64_t lowest = bias + patches.lowest_address();
  const uint64_t highest = bias + patches.highest_address();
  const uint64_t least_start =
      std::max(highest - std::min(highest, kReachBytes), kLowestMappableAddress);
  const uint64_t most_end = (lowest + kReachBytes) / page_bytes * page_bytes;
  std::optional<uint64_t> best;
  uint64_t gap_start = 0;
  for (const Mapping& next : mappings) {
    const uint64_t own_start = std::exchange(gap_start, next.end);
    const uint64_t start = std::max(own_start, least_start);
    const uint64_t end = std::min(next.start, most_end);
    if (end < start + MappingBytes()) continue;
    const bool is_near_stack = next.path == "[stack]" && next.start - end < kFarFromStackBytes;
    const bool leaves_room_for_stack =
        start == own_start && next.start - start > MappingBytes() + kLeastStackBytes;
    if (!is_near_stack) {
      if (!best || end <= lowest) best = end - MappingBytes();
    } else if (!best && leaves_room_for_stack) {
      best = start;
    }
  }
  if (best) return *best;
  return Fail("it has no free address within {} MB of {}", (kReachBytes >> 20) + 1, file->path());
}

LinkedPatches::LinkedPatches(const PatchSet& set, uint64_t bias, uint64_t address,
                             uint64_t handler) {
  const sym::Patches& patches = set.patches;
  // The symbolizer has put the stubs at the file's address 0.
  const uint64_t shift = address - bias;
  content.reserve(set.MappingBytes());
  AppendBytes(content, handler);
  content.resize(sizeof(pmud_hook));
  for (size_t i = 0; i < set.hooks.size(); ++i) {
    pmud_hook hook = set.hooks[i];
    hook.pc = bias + patches.hook_addresses(static_cast<int>(i));
    AppendBytes(content, hook);
  }
  const size_t stubs_at = content.size();
  content += patches.stubs();
  for (const uint32_t place : patches.file_references())
    MoveFileReference(&content[stubs_at + place], -shift);

  region = {address, set.MappingBytes(), address + content.size(),
            static_cast<uint64_t>(patches.windows_size())};
  for (const sym::Window& window : patches.windows()) {
    const std::string jump = LinkedJump(window, bias, address);
    pmud_undo& undo = undos.emplace_back();
    undo.address = bias + window.address();
    undo.displaced_bytes = window.original().size();
    undo.bytes = jump.size();
    undo.stage = window.stage();
    undo.is_hop = window.is_hop();
    std::memcpy(undo.original, window.original().data(), jump.size());
    std::memcpy(undo.patched, jump.data(), jump.size());
    AppendBytes(content, undo);

    // A thread at a jump can stay. It may be about to restart the system call before it.
    for (int i = jump.empty() ? 0 : 1; i < window.instructions_size(); ++i)
      copies.emplace_back(undo.address + window.instructions(i), address + window.copies(i));
  }
}

Result<> EditCode(const ProcessMemory& memory, std::vector<pmud_undo> undos, Edit edit) {
  std::erase_if(undos, [](const pmud_undo& undo) { return undo.bytes == 0; });
  std::ranges::sort(undos, {}, [edit](const pmud_undo& undo) {
    const int turn = edit == Edit::kPutOn ? undo.stage : -undo.stage;
    return std::pair(turn, undo.address);
  });
  for (auto first = undos.begin(); first != undos.end();) {
    const auto last = std::find_if(first, undos.end(), [&first](const pmud_undo& undo) {
      return undo.stage != first->stage || PageOf(undo.address) != PageOf(first->address);
    });
    PMUD_TRY(EditPage(memory, {first, last}, edit));
    first = last;
  }
  return Ok{};
}

}  // namespace pmud
