#include "daemon/engine/uprobe/kernel/file_identities.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <mutex>
#include <thread>

#include "common/os/memory_map.h"
#include "probe.skel.h"

namespace pmud {

Result<FileIdentity> FileIdentities::Identify(int file) const {
  constexpr int kMaxTries = 10'000;
  constexpr int kQuickTries = 100;
  // The program fails while another thread of the daemon is mapping or unmapping memory, because it
  // cannot wait for the lock. Two threads in this function would keep making each other fail.
  static std::mutex identifying;
  const std::lock_guard lock(identifying);
  for (int attempt = 0; attempt < kMaxTries; ++attempt) {
    // Mapping the page anew does wait for that lock, however long the other thread holds it.
    PMUD_ASSIGN(const MemoryMap<char> page, MapDescriptor<char>(file, 1, PROT_READ, MAP_PRIVATE));
    const auto address = reinterpret_cast<uintptr_t>(page.get());
    PMUD_ASSIGN(const uint32_t status, RunProgram(object_.skeleton().progs.read_version, address));
    if (status == 0) return FileIdentity{object_.state().file_version, object_.state().file_inode};
    // This lets the threads that are queued for the lock finish.
    if (attempt >= kQuickTries) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return Fail("pmud is too busy to identify a file to the kernel. Try again.");
}

Result<FileIdentity> FileIdentities::IdentifyProbed(int file) {
  const auto known = probed_.find(file);
  if (known != probed_.end()) return known->second;
  PMUD_ASSIGN(const FileIdentity identity, Identify(file));
  probed_[file] = identity;
  return identity;
}

Result<> FileIdentities::KeepVersion(int file) {
  PMUD_ASSIGN(const FileIdentity identity, IdentifyProbed(file));
  // If the table is full, touching the file only means that its rules and jumps are learnt again.
  bpf_map_update_elem(bpf_map__fd(object_.skeleton().maps.kept_versions), &identity.inode,
                      &identity.version, BPF_ANY);
  return Ok{};
}

void FileIdentities::DropVersion(int file) {
  const auto known = probed_.find(file);
  if (known == probed_.end()) return;
  bpf_map_delete_elem(bpf_map__fd(object_.skeleton().maps.kept_versions), &known->second.inode);
}

}  // namespace pmud
