// The patches that were planned together for one file. They go into a process all or not at all.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "abi/agent.h"
#include "common/os/process.h"
#include "daemon/engine/patch/memory/process_memory.h"
#include "daemon/files/code_file.h"
#include "daemon/plan/instrumentation.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

struct PatchSet {
  std::shared_ptr<CodeFile> file;
  std::optional<uint64_t> content_hash;
  // It has passed ValidateAnswer.
  sym::Patches patches;
  // One for each hook. The pc is not filled in.
  std::vector<pmud_hook> hooks;
  std::vector<uint64_t> hook_offsets;
  // The functions that have a hook on every exit once this is in place.
  std::vector<JumpTarget> followed;
  // If this is set, the two are the same, but that some windows and hooks are empty in this one.
  std::shared_ptr<const PatchSet> replaces;

  bool IsSuccessorOf(const PatchSet& earlier) const;

  // Returns, for each time that the process has loaded the file, what is added to its addresses.
  std::vector<uint64_t> FindLoadBiases(const std::vector<Mapping>& mappings) const;
  // Returns the file offsets of the windows' bytes that are not as the file has them. In `memory`,
  // a window is at `bias` plus its `place`.
  using Place = uint64_t (sym::Window::*)() const;
  std::set<uint64_t> FindChangedBytes(const ProcessMemory& memory, uint64_t bias,
                                      Place place = &sym::Window::address) const;
  bool HasFileChanged() const;
  // Returns a window that leads to a stub, or null if none does.
  const sym::Window* FirstJump() const;

  size_t MappingBytes() const;
  // Returns an address for the stubs from which they can reach the file, and it can reach them.
  Result<uint64_t> FindRoom(const std::vector<Mapping>& mappings, uint64_t bias) const;
};

// Returns what overwrites the start of the window, in a process that has these two addresses.
std::string LinkedJump(const sym::Window& window, uint64_t bias, uint64_t stubs_address);

// A set of patches as it is at one address.
struct LinkedPatches {
  LinkedPatches(const PatchSet& set, uint64_t bias, uint64_t address, uint64_t handler);

  pmud_region region{};
  std::string content;
  std::vector<pmud_undo> undos;
  // Where a thread has to go on instead, by the address of a displaced instruction.
  std::vector<std::pair<uint64_t, uint64_t>> copies;
};

enum class Edit { kPutOn, kTakeOff };

// Writes stage by stage and page by page, so the code is valid after every single write. It leaves
// alone whatever is not as it expects.
Result<> EditCode(const ProcessMemory& memory, std::vector<pmud_undo> undos, Edit edit);

}  // namespace pmud
