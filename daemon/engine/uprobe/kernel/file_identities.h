// Finds out how the BPF programs will identify a file when they meet it in a target's mappings.
//
// stat cannot tell, because under overlayfs it describes another inode than the one that is mapped.
// So the daemon maps the file itself, and has a BPF program look at that mapping.
#pragma once

#include <cstdint>
#include <map>

#include "common/result.h"
#include "daemon/bpf/bpf_object.h"

namespace pmud {

struct FileIdentity {
  // This changes with the file's size or times. Unwind rules and jump targets are keyed by it.
  uint64_t version = 0;
  // This is the same for all mounts of one layer of an overlay.
  uint64_t inode = 0;
};

class FileIdentities {
 public:
  explicit FileIdentities(const BpfObject& object) : object_(object) {}

  // Any thread may call this.
  Result<FileIdentity> Identify(int file) const;

  // The rest is for descriptors that stay open, and for one thread at a time.

  // Returns the identity that the file had when it was first asked for.
  Result<FileIdentity> IdentifyProbed(int file);
  // Until DropVersion, the kernel keeps that first version for the file even if it is touched.
  Result<> KeepVersion(int file);
  void DropVersion(int file);

 private:
  const BpfObject& object_;
  std::map<int, FileIdentity> probed_;  // by descriptor
};

}  // namespace pmud
