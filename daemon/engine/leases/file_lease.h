// Makes a process that opens a file for writing wait, so that the file's probes can be removed
// first. It is a read lease, as in fcntl(F_SETLEASE). When a writer comes, the kernel "breaks" the
// lease: it sends the daemon SIGIO, and blocks the writer until the last pointer to this object has
// gone or /proc/sys/fs/lease-break-time has passed.
//
// `touch` opens a file for writing too, but does not wait: it is refused, and then sets the times
// by path. That breaks the lease with no writer to let in, so the lease is taken anew. The kernel
// allows that only when no other lease on the file is broken, so all sessions share one.
//
// Any thread may use it. The process must have SIGIO blocked.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <mutex>

#include "common/os/fd.h"
#include "daemon/access/rights.h"
#include "daemon/engine/leases/open_gate.h"

namespace pmud {

class FileLease {
 public:
  // Returns null if the file has a writer, or if its file system has no leases. A confined caller
  // gets a lease only on their own files, so that they cannot hold up other users' writers.
  static std::shared_ptr<FileLease> Take(int file, const Rights& rights);

  // Call this between the steps of a slow removal of probes. For each file whose writer the kernel
  // is about to let in, it closes an OpenGate, so that nobody runs the new content with old probes.
  static void TendAll();

  // Whether a process wants to write to the file. Once this is true, it stays true.
  bool HasWriter();
  // Whether that writer uses O_NONBLOCK. It then does not wait but keeps trying, so the file must
  // be left without a lease for a while.
  bool IsWriterPolling() const;
  // Whether it is certain that nobody has written to the file since the lease was taken.
  bool IsHeld() const;

 private:
  FileLease(Fd file, uint64_t taken_ns);

  // The caller of these three holds the mutex.
  bool IsBroken() const;
  // The earliest time at which the kernel may let a writer in.
  uint64_t EarliestExpiryNs() const { return last_unbroken_ns_ + break_time_ns_; }
  // Replaces a broken lease by a new one. Returns false if there is a real writer.
  bool Renew();

  void CloseGateIfExpiring();

  mutable std::mutex mutex_;
  const Fd file_;
  const uint64_t break_time_ns_;  // How long the kernel keeps a writer waiting.
  uint64_t last_unbroken_ns_;     // When the lease was last seen to be unbroken.
  struct stat last_status_;       // The file's, at the last break or else when the lease was taken.
  bool was_unchanged_at_last_break_ = false;
  bool has_writer_ = false;
  bool is_writer_polling_ = false;
  bool is_given_up_ = false;
  std::unique_ptr<OpenGate> gate_;
};

}  // namespace pmud
