// The daemon's end of the symbolizer. It starts the process when needed, hands it files, and starts
// another after a crash or a hang. A file that caused one is not asked the same again.
#pragma once

#include <sys/types.h>

#include <memory>

#include "daemon/capture/rights.h"
#include "daemon/session/async_channel.h"
#include "daemon/session/code_file.h"
#include "daemon/session/task.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

class SymbolizerClient {
 public:
  SymbolizerClient(const Executor& executor, Rights rights)
      : executor_(executor), rights_(std::move(rights)), turnstile_(executor) {}
  ~SymbolizerClient() { Stop(); }

  // An answer that is an error is returned as one. Every other is returned as it came: the process
  // may have been subverted, so callers rely on no size or index in it.
  Task<Result<sym::Answer>> Ask(CodeFile& file, sym::Question question);

  // Those of the user whom it serves, with which every file for it is opened.
  const Rights& rights() const { return rights_; }

  // Of all symbolizers.
  static uint64_t failures() { return failures_; }

  // 0 if none is running.
  pid_t pid() const { return pid_; }

  // Ends an idle symbolizer, to give back its memory and the files that it holds open.
  void StopIfUnusedFor(uint64_t idle_ns);

 private:
  Result<> Start();
  void Stop();
  Task<Result<sym::Answer>> AskInTurn(CodeFile& file, const sym::Question& question);
  Task<Result<>> Load(CodeFile& file);
  Task<Result<sym::Answer>> Exchange(CodeFile& file, const sym::Question& question, int descriptor);

  static inline uint64_t failures_ = 0;
  Executor executor_;
  const Rights rights_;
  Turnstile turnstile_;
  pid_t pid_ = 0;
  std::unique_ptr<AsyncChannel> channel_;
  int askers_ = 0;
  uint64_t last_use_ns_ = 0;
};

}  // namespace pmud
