// The daemon runs as root, so it never parses a target's ELF or DWARF itself. It asks a sandboxed
// process, the symbolizer. This class is one request's connection to such a process.
//
//   sym::Question question;
//   question.mutable_rule()->set_offset(offset);
//   PMUD_CO_ASSIGN(const sym::Answer answer, co_await symbolizer.Ask(file, question));
//
// The symbolizer cannot open files, so this class passes it the file and its debug files before the
// first question. If the process crashes or hangs, a fresh one gets the same question. If that one
// fails too, no question of that kind is asked about the file again.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/access/rights.h"
#include "daemon/async/task.h"
#include "daemon/files/code_file.h"
#include "daemon/symbols/debug_folders.h"
#include "daemon/symbols/symbolizer_pool.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

class SymbolizerClient {
 public:
  // Uses a new process of its own, which has read nothing.
  SymbolizerClient(const Executor& executor, Rights rights)
      : rights_(std::move(rights)), process_(std::make_shared<SymbolizerProcess>(executor)) {}

  // Uses the process `given`, or if that is null borrows one at its first question. One process
  // answers all questions, since a site's `view` means something only to the one that planned it.
  SymbolizerClient(SymbolizerPool& pool, Rights rights, std::shared_ptr<SymbolizerProcess> given)
      : pool_(given ? nullptr : &pool), rights_(std::move(rights)), process_(std::move(given)) {}

  // Returns an answer that has passed ValidateAnswer (answer_check.h). If the symbolizer answers
  // with an error, this fails with that error.
  Task<Result<sym::Answer>> Ask(CodeFile& file, sym::Question question);

  // The rights of the user whom this client serves. Every debug file is opened with them.
  const Rights& rights() const { return rights_; }

  // Call this before the first question.
  void AddDebugFolder(DebugFolder folder) { debug_folders_.push_back(std::move(folder)); }

  // How often any of the daemon's symbolizers has died or hung.
  static uint64_t failures() { return failures_; }

  // Shortens the timeouts, since a running trace loses hits while it waits for an answer.
  void NoteStartOfTrace() { is_tracing_ = true; }
  // Undoes that, and gives a borrowed process back to the pool.
  void NoteEndOfTrace();

  // Returns messages for the user about the crashes and hangs since the last call.
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

  void StopIfUnusedFor(uint64_t idle_ns);

 private:
  class Attempt;

  uint64_t TimeoutNs(const sym::Question& question) const;
  // Logs a crash or hang, and keeps it for the user. Returns the message.
  std::string ReportFailure(const Error& cause, bool gives_up);

  static inline uint64_t failures_ = 0;
  SymbolizerPool* const pool_ = nullptr;  // Null unless the process is borrowed.
  const Rights rights_;
  std::shared_ptr<SymbolizerProcess> process_;
  std::vector<DebugFolder> debug_folders_;
  std::vector<std::string> notices_;
  bool is_tracing_ = false;
};

}  // namespace pmud
