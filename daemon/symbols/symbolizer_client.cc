#include "daemon/symbols/symbolizer_client.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/process.h"
#include "daemon/log/log.h"
#include "expr/expression.h"

namespace pmud {
namespace {

using Question = sym::Question;

constexpr int kMaxDebugFileTries = 8;
// One crash or hang may be the machine's fault, and not the file's.
constexpr int kTries = 2;
constexpr int kMaxEndedByFile = 8;
constexpr size_t kMaxNotices = 20;
constexpr uint32_t kAllQuestions = ~0U;

uint32_t KindBits(const Question& question) {
  if (question.has_load() || question.has_add_debug_file()) return kAllQuestions;
  // Describing begins with the same work as preparing.
  return 1U << (question.has_prepare() ? Question::kDescribe : question.kind_case());
}

Result<sym::Answer> WithoutError(Result<sym::Answer> answer) {
  if (answer.ok() && answer->has_error())
    return Error{answer->error(), answer->is_wrong_usage() ? kWrongUsage : 0};
  return answer;
}

}  // namespace

void SymbolizerClient::NoteEndOfTrace() {
  is_tracing_ = false;
  if (pool_ != nullptr) process_.reset();
}

void SymbolizerClient::StopIfUnusedFor(uint64_t idle_ns) {
  if (process_) process_->StopIfUnusedFor(idle_ns);
}

// A standing probe resolves the next version of its file while it traces the last.
uint64_t SymbolizerClient::PatienceNs(const Question& question) const {
  return (is_tracing_ && !question.has_resolve() ? 10 : 60) * kNsPerSecond;
}

Task<Result<sym::Answer>> SymbolizerClient::Ask(CodeFile& file, Question question) {
  CodeFile::Notes& notes = file.notes();
  if ((notes.fatal_questions & KindBits(question)) != 0) {
    co_return Fail("{} cannot be read", file.path());
  }
  question.set_module(file.id());
  if (!process_) process_ = pool_->Borrow(rights_);
  // A failure of these two ends the request, which the user can make again.
  const int tries = question.has_resolve() || question.has_list() ? 1 : kTries;
  for (int tried = 1;; ++tried) {
    Attempt attempt{process_, PatienceNs(question)};
    Result<sym::Answer> answer = co_await Try(attempt, file, question);
    if (attempt.fatal_questions == 0) co_return WithoutError(std::move(answer));

    const std::string& cause = answer.error().message;
    const bool gives_up = ++notes.symbolizers_ended >= kMaxEndedByFile || tried == tries;
    const std::string message = cause + (gives_up ? ". The file or its debug info may be damaged."
                                                  : ", so it was started again.");
    Log(message);
    if (notices_.size() < kMaxNotices) notices_.push_back(message);
    if (!gives_up) continue;
    notes.fatal_questions |= attempt.fatal_questions;
    co_return Error{message};
  }
}

Task<Result<sym::Answer>> SymbolizerClient::Try(Attempt& attempt, CodeFile& file,
                                                const Question& question) {
  PMUD_CO_ASSIGN(const std::shared_ptr<void> turn, co_await attempt.process->TakeTurn());
  if (file.notes().is_loaded) {
    Result<sym::Answer> answer = co_await Exchange(attempt, file, question, -1);
    if (!answer.ok() || !answer->has_not_loaded()) co_return answer;
  }
  PMUD_CO_TRY(co_await Load(attempt, file));
  co_return co_await Exchange(attempt, file, question, -1);
}

// Each session does this once for a file, so debug info that was installed meanwhile is found.
Task<Result<>> SymbolizerClient::Load(Attempt& attempt, CodeFile& file) {
  Question question;
  question.set_module(file.id());
  question.mutable_load()->set_path(file.path());
  PMUD_CO_ASSIGN(sym::Answer answer, co_await Exchange(attempt, file, question, file.fd()));
  if (answer.has_error()) {
    file.notes().fatal_questions = kAllQuestions;
    co_return Error{answer.error()};
  }

  if (file.notes().stands_alone) co_return Ok{};
  sym::Loaded status = answer.loaded();
  for (int tries = 0, next = 0; tries < kMaxDebugFileTries && next < status.wanted_paths_size();
       ++tries) {
    const std::string path = status.wanted_paths(next++);
    // First as a container has it, since the file's own path is from there.
    Result<Fd> debug_file = rights_.As([&] { return OpenInRootOf(file.notes().user, path); });
    if (!debug_file.ok()) debug_file = rights_.Open(path);
    // The path comes from the target's bytes, and must not hand over just any file that root can
    // read.
    if (debug_file.ok() && !FileStartsWith(debug_file->get(), kElfMagic))
      debug_file = Error{fmt::format("{} is not an ELF file", path), ENOEXEC};
    if (!debug_file.ok()) {
      if (const int code = debug_file.error().code; code == EACCES || code == ENOEXEC)
        file.notes().unread_debug_file = debug_file.error().message.substr(0, kMaxNameBytes);
      continue;
    }
    question.mutable_add_debug_file()->set_path(path);
    PMUD_CO_ASSIGN(answer, co_await Exchange(attempt, file, question, debug_file->get()));
    if (!answer.has_loaded()) continue;
    status = answer.loaded();
    next = 0;
  }
  for (const Fd& offered : file.notes().debug_files) {
    if (status.wanted_paths().empty()) break;
    question.mutable_add_debug_file()->set_path(file.path());
    PMUD_CO_ASSIGN(answer, co_await Exchange(attempt, file, question, offered.get()));
    if (answer.has_loaded()) status = answer.loaded();
  }
  file.notes().wanted_build_id = status.wanted_build_id().substr(0, kMaxNameBytes);
  file.notes().run_path = status.run_path().substr(0, kMaxWhereBytes);
  file.notes().is_loaded = true;
  file.notes().build_id = status.build_id().substr(0, kMaxNameBytes);
  file.notes().lacks_debug_info = !status.wanted_paths().empty();
  co_return Ok{};
}

Task<Result<sym::Answer>> SymbolizerClient::Exchange(Attempt& attempt, CodeFile& file,
                                                     const Question& question, int descriptor) {
  Result<sym::Answer> answer =
      co_await attempt.process->Exchange(question, descriptor, attempt.patience_ns);
  if (answer.ok()) co_return answer;
  ++failures_;
  attempt.fatal_questions = KindBits(question);
  co_return Fail("the symbolizer {} while reading {}",
                 answer.error().code == ETIMEDOUT ? "hung" : "died", file.path());
}

}  // namespace pmud
