// One request's end of a symbolizer. It hands the process its files, and after a crash or a hang it
// asks a fresh one. A file that ends that one too is not asked the same again.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/access/rights.h"
#include "daemon/async/task.h"
#include "daemon/files/code_file.h"
#include "daemon/symbols/symbolizer_pool.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

class SymbolizerClient {
 public:
  // With a process of its own, which has read nothing.
  SymbolizerClient(const Executor& executor, Rights rights)
      : rights_(std::move(rights)), process_(std::make_shared<SymbolizerProcess>(executor)) {}

  // Unless a process is given, it borrows one at its first question. That one answers all of them,
  // since a site's `view` means something only to the process that planned the site.
  SymbolizerClient(SymbolizerPool& pool, Rights rights, std::shared_ptr<SymbolizerProcess> given)
      : pool_(given ? nullptr : &pool), rights_(std::move(rights)), process_(std::move(given)) {}

  // An answer that is an error is returned as one. Every other is returned as it came: the process
  // may have been subverted, so callers rely on no size or index in it.
  Task<Result<sym::Answer>> Ask(CodeFile& file, sym::Question question);

  // Those of the user whom it serves, with which every file for it is opened.
  const Rights& rights() const { return rights_; }

  // Of all symbolizers.
  static uint64_t failures() { return failures_; }

  // A trace loses hits while it waits for an answer, so it gives up sooner.
  void NoteStartOfTrace() { is_tracing_ = true; }
  // Gives back a borrowed process.
  void NoteEndOfTrace();

  // The crashes and hangs since the last call, for the user.
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

  void StopIfUnusedFor(uint64_t idle_ns);

 private:
  // One attempt at a question, with the loading that it needs first.
  struct Attempt {
    std::shared_ptr<SymbolizerProcess> process;
    uint64_t patience_ns = 0;
    // If the process died or hung, the kinds of question that would do that again.
    uint32_t fatal_questions = 0;
  };

  uint64_t PatienceNs(const sym::Question& question) const;
  Task<Result<sym::Answer>> Try(Attempt& attempt, CodeFile& file, const sym::Question& question);
  Task<Result<>> Load(Attempt& attempt, CodeFile& file);
  static Task<Result<sym::Answer>> Exchange(Attempt& attempt, CodeFile& file,
                                            const sym::Question& question, int descriptor);

  static inline uint64_t failures_ = 0;
  SymbolizerPool* const pool_ = nullptr;
  const Rights rights_;
  std::shared_ptr<SymbolizerProcess> process_;
  std::vector<std::string> notices_;
  bool is_tracing_ = false;
};

}  // namespace pmud
