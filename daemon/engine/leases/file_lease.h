// Makes a process that opens a file for writing wait, until the last holder of this has let go.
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
  // Null while the file has a writer, and where its file system has no leases. A member can hold up
  // the writers only of their own files.
  static std::shared_ptr<FileLease> Take(int file, const Rights& rights);

  // Due between the steps of a slow removal of probes. Where a writer is about to be let in by the
  // kernel, this keeps the file's readers out instead.
  static void TendAll();

  // Once true, it stays so.
  bool HasWriter();
  // The writer does not wait, but keeps trying, so the file must be left free for a while.
  bool IsWriterPolling() const;
  // Whether nobody can have written to the file since the lease was taken.
  bool IsHeld() const;

 private:
  FileLease(Fd file, uint64_t taken_ns);

  bool Renew();
  void Tend();

  mutable std::mutex mutex_;
  const Fd file_;
  const uint64_t break_ns_;  // how long the kernel keeps a writer waiting
  uint64_t unbroken_ns_;     // when the lease was last seen whole
  struct stat at_last_break_ {};
  bool has_writer_ = false;
  bool is_writer_polling_ = false;
  bool is_given_up_ = false;
  std::unique_ptr<OpenGate> gate_;
};

}  // namespace pmud
