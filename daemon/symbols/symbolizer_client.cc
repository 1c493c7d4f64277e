#include "daemon/symbols/symbolizer_client.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/os/process.h"
#include "daemon/log/log.h"
#include "daemon/symbols/answer_check.h"
#include "expr/expression.h"

namespace pmud {
namespace {

constexpr int kNoDescriptor = -1;
constexpr uint32_t kAllQuestions = ~0U;

// Returns the bits of CodeFile::Notes::fatal_questions that stand for this question.
uint32_t KindBits(const sym::Question& question) {
  // Every other question needs the file to be loaded.
  if (question.has_load() || question.has_add_debug_file()) return kAllQuestions;
  // Describing begins with the same work as preparing.
  if (question.has_prepare()) return 1U << sym::Question::kDescribe;
  return 1U << question.kind_case();
}

int MaxAttempts(const sym::Question& question) {
  // After a failure of these, the user can simply make the request again.
  if (question.has_resolve() || question.has_list() || question.has_search()) return 1;
  // One crash or hang may be the machine's fault, and not the file's.
  return 2;
}

// Opens a path at which the symbolizer expects debug info for `file`.
Result<Fd> OpenDebugFile(CodeFile& file, const std::string& path, const Rights& rights) {
  // The target's root comes first, since the file may be in a container.
  Result<Fd> debug_file = rights.As([&] { return OpenInRootOf(file.notes().user, path); });
  if (!debug_file.ok()) debug_file = rights.Open(path);
  // The path comes from the target's bytes, so it must not get just any file that root can read.
  if (debug_file.ok() && !FileStartsWith(debug_file->get(), kElfMagic))
    return Error{fmt::format("{} is not an ELF file", path), ENOEXEC};
  return debug_file;
}

}  // namespace

// One attempt at a question, with the loading of the file that it may need first.
class SymbolizerClient::Attempt {
 public:
  Attempt(std::shared_ptr<SymbolizerProcess> process, CodeFile& file, const Rights& rights,
          const std::vector<DebugFolder>& debug_folders, uint64_t timeout_ns)
      : process_(std::move(process)),
        file_(file),
        rights_(rights),
        debug_folders_(debug_folders),
        timeout_ns_(timeout_ns) {}

  Task<Result<sym::Answer>> Ask(const sym::Question& question) {
    PMUD_CO_ASSIGN(const SymbolizerProcess::Turn turn, co_await process_->TakeTurn());
    if (file_.notes().is_loaded) {
      Result<sym::Answer> answer = co_await Exchange(question, kNoDescriptor);
      // The process may be a new one, or may have dropped the file to make room.
      const bool must_load_again = answer.ok() && answer->has_not_loaded();
      if (!must_load_again) co_return answer;
    }
    PMUD_CO_TRY(co_await Load());
    co_return co_await Exchange(question, kNoDescriptor);
  }

  // If the process died or hung, the kinds of question that would do that again. Otherwise 0.
  uint32_t fatal_questions() const { return fatal_questions_; }

 private:
  // Each request does this once for a file, even if the process has the file already. That way
  // debug info that was installed in the meantime is found.
  Task<Result<>> Load() {
    CodeFile::Notes& notes = file_.notes();
    sym::Question question;
    question.set_module(file_.id());
    question.mutable_load()->set_path(file_.path());
    PMUD_CO_ASSIGN(const sym::Answer answer, co_await Exchange(question, file_.fd()));
    if (answer.has_error()) {
      notes.fatal_questions = kAllQuestions;
      co_return Error{answer.error()};
    }
    if (notes.ignores_debug_files) co_return Ok{};

    sym::Loaded loaded = answer.loaded();
    PMUD_CO_TRY(co_await AddInstalledDebugFiles(loaded));
    PMUD_CO_TRY(co_await AddFilesOfDebugFolders(loaded));
    PMUD_CO_TRY(co_await AddOfferedDebugFiles(loaded));
    ValidateLoaded(loaded);
    notes.is_loaded = true;
    notes.build_id = loaded.build_id();
    notes.run_path = loaded.run_path();
    notes.wanted_build_id = loaded.wanted_build_id();
    notes.lacks_debug_info = !loaded.wanted_paths().empty();
    co_return Ok{};
  }

  // Tries the paths that the symbolizer asks for.
  Task<Result<>> AddInstalledDebugFiles(sym::Loaded& loaded) {
    constexpr int kMaxPathsTried = 8;
    int next_path = 0;
    for (int tried = 0; tried < kMaxPathsTried && next_path < loaded.wanted_paths_size(); ++tried) {
      const std::string path = loaded.wanted_paths(next_path);
      ++next_path;
      const Result<Fd> debug_file = OpenDebugFile(file_, path, rights_);
      if (!debug_file.ok()) {
        const Error& error = debug_file.error();
        const bool exists = error.code == EACCES || error.code == ENOEXEC;
        if (exists) file_.notes().unread_debug_file = error.message.substr(0, kMaxNameBytes);
        continue;
      }
      PMUD_CO_ASSIGN(const bool is_accepted, co_await AddDebugFile(path, *debug_file, loaded));
      // A debug file may refer to a further one, so the list of wanted paths is a new one.
      if (is_accepted) next_path = 0;
    }
    co_return Ok{};
  }

  // The first file that is found may refer to a second, which it shares with other debug files.
  Task<Result<>> AddFilesOfDebugFolders(sym::Loaded& loaded) {
    PMUD_CO_ASSIGN(const bool has_first, co_await AddFileOfDebugFolders(loaded));
    if (!has_first) co_return Ok{};
    PMUD_CO_TRY(co_await AddInstalledDebugFiles(loaded));
    PMUD_CO_TRY(co_await AddFileOfDebugFolders(loaded));
    co_return Ok{};
  }

  // Returns whether the symbolizer accepted one.
  Task<Result<bool>> AddFileOfDebugFolders(sym::Loaded& loaded) {
    if (debug_folders_.empty() || loaded.wanted_paths().empty()) co_return false;
    const std::vector<std::string> places = PlacesInDebugFolder(file_.path(), loaded);
    for (const DebugFolder& folder : debug_folders_) {
      for (const std::string& place : places) {
        const Result<Fd> debug_file = folder.Open(place, rights_);
        if (!debug_file.ok()) continue;
        const std::string path = folder.path + '/' + place;
        PMUD_CO_ASSIGN(const bool is_accepted, co_await AddDebugFile(path, *debug_file, loaded));
        if (is_accepted) co_return true;
      }
    }
    co_return false;
  }

  // Tries the files that came with the request, for as long as debug info is lacking.
  Task<Result<>> AddOfferedDebugFiles(sym::Loaded& loaded) {
    for (const Fd& offered : file_.notes().debug_files) {
      if (loaded.wanted_paths().empty()) break;
      PMUD_CO_TRY(co_await AddDebugFile(file_.path(), offered, loaded));
    }
    co_return Ok{};
  }

  // Returns whether the symbolizer accepted the debug file, and then updates `loaded`.
  Task<Result<bool>> AddDebugFile(const std::string& path, const Fd& debug_file,
                                  sym::Loaded& loaded) {
    sym::Question question;
    question.set_module(file_.id());
    question.mutable_add_debug_file()->set_path(path);
    PMUD_CO_ASSIGN(const sym::Answer answer, co_await Exchange(question, debug_file.get()));
    if (answer.has_loaded()) loaded = answer.loaded();
    co_return answer.has_loaded();
  }

  Task<Result<sym::Answer>> Exchange(const sym::Question& question, int descriptor) {
    Result<sym::Answer> answer = co_await process_->Exchange(question, descriptor, timeout_ns_);
    if (answer.ok()) co_return answer;
    ++failures_;
    fatal_questions_ = KindBits(question);
    co_return Fail("the symbolizer {} while reading {}",
                   answer.error().code == ETIMEDOUT ? "hung" : "died", file_.path());
  }

  const std::shared_ptr<SymbolizerProcess> process_;
  CodeFile& file_;
  const Rights& rights_;
  const std::vector<DebugFolder>& debug_folders_;
  const uint64_t timeout_ns_;
  uint32_t fatal_questions_ = 0;
};

Task<Result<sym::Answer>> SymbolizerClient::Ask(CodeFile& file, sym::Question question) {
  constexpr int kMaxFailuresPerFile = 8;
  CodeFile::Notes& notes = file.notes();
  if ((notes.fatal_questions & KindBits(question)) != 0) {
    co_return Fail("{} cannot be read", file.path());
  }
  question.set_module(file.id());
  if (!process_) process_ = pool_->Borrow(rights_);

  for (int attempts = 1;; ++attempts) {
    Attempt attempt(process_, file, rights_, debug_folders_, TimeoutNs(question));
    Result<sym::Answer> answer = co_await attempt.Ask(question);
    if (answer.ok()) {
      if (answer->has_error())
        co_return Error{answer->error(), answer->is_wrong_usage() ? kWrongUsage : 0};
      PMUD_CO_TRY(ValidateAnswer(question, *answer));
      co_return answer;
    }
    const bool process_failed = attempt.fatal_questions() != 0;
    if (!process_failed) co_return answer;

    ++notes.symbolizer_failures;
    const bool gives_up =
        notes.symbolizer_failures >= kMaxFailuresPerFile || attempts == MaxAttempts(question);
    const std::string message = ReportFailure(answer.error(), gives_up);
    if (gives_up) {
      notes.fatal_questions |= attempt.fatal_questions();
      co_return Error{message};
    }
  }
}

std::string SymbolizerClient::ReportFailure(const Error& cause, bool gives_up) {
  constexpr size_t kMaxNotices = 20;
  std::string message = cause.message;
  message +=
      gives_up ? ". The file or its debug info may be damaged." : ", so it was started again.";
  Log(message);
  if (notices_.size() < kMaxNotices) notices_.push_back(message);
  return message;
}

uint64_t SymbolizerClient::TimeoutNs(const sym::Question& question) const {
  // Resolving is slow, and a standing probe resolves a file's next version while it traces the
  // last.
  if (is_tracing_ && !question.has_resolve()) return 10 * kNsPerSecond;
  return 60 * kNsPerSecond;
}

void SymbolizerClient::NoteEndOfTrace() {
  is_tracing_ = false;
  if (pool_ != nullptr) process_.reset();
}

void SymbolizerClient::StopIfUnusedFor(uint64_t idle_ns) {
  if (process_) process_->StopIfUnusedFor(idle_ns);
}

}  // namespace pmud
