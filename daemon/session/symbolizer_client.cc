#include "daemon/session/symbolizer_client.h"

#include <sys/wait.h>

#include <csignal>

#include "common/clock.h"
#include "common/expression.h"
#include "common/limits.h"
#include "common/process.h"
#include "daemon/session/log.h"

namespace pmud {
namespace {

using Question = sym::Question;

constexpr int kMaxDebugFileTries = 8;
constexpr uint32_t kAllQuestions = ~0U;

// A session that is running loses hits while it waits, so it gives up sooner.
uint64_t PatienceNs(const Question& question) {
  return (question.has_rule() || question.has_describe() ? 10 : 60) * kNsPerSecond;
}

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

Result<> SymbolizerClient::Start() {
  PMUD_ASSIGN(auto ends, MakeSocketPair());
  PMUD_ASSIGN(auto channel, AsyncChannel::Open(executor_, std::move(ends.first), kMaxReplyBytes));
  PMUD_ASSIGN(pid_, Spawn({.path = "/proc/self/exe",
                           .arguments = {"pmud", "--symbolizer"},
                           .descriptors = {ends.second.get(), -1, STDERR_FILENO},
                           .environment = std::vector<std::string>()}));
  channel_ = std::move(channel);
  return Ok{};
}

void SymbolizerClient::Stop() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  pid_ = 0;
  channel_.reset();
}

void SymbolizerClient::StopIfUnusedFor(uint64_t idle_ns) {
  if (askers_ == 0 && NowNs() - last_use_ns_ > idle_ns) Stop();
}

Task<Result<sym::Answer>> SymbolizerClient::Ask(CodeFile& file, Question question) {
  if ((file.notes().fatal_questions & KindBits(question)) != 0) {
    co_return Fail("{} cannot be read", file.path());
  }
  question.set_module(file.id());
  ++askers_;
  co_await turnstile_.Enter();
  const auto leave = [](SymbolizerClient* self) {
    self->turnstile_.Leave();
    self->last_use_ns_ = NowNs();
    --self->askers_;
  };
  const std::unique_ptr<SymbolizerClient, decltype(leave)> turn(this, leave);
  co_return WithoutError(co_await AskInTurn(file, question));
}

Task<Result<sym::Answer>> SymbolizerClient::AskInTurn(CodeFile& file, const Question& question) {
  // It speaks only when asked, so this is its end, and no file is to blame.
  if (channel_ && IsReadable(channel_->channel().fd())) Stop();
  if (!channel_) PMUD_CO_TRY(Start());

  if (file.notes().is_loaded) {
    Result<sym::Answer> answer = co_await Exchange(file, question, -1);
    if (!answer.ok() || !answer->has_not_loaded()) co_return answer;
  }
  PMUD_CO_TRY(co_await Load(file));
  co_return co_await Exchange(file, question, -1);
}

// Each session does this once for a file, so debug info that was installed meanwhile is found.
Task<Result<>> SymbolizerClient::Load(CodeFile& file) {
  Question question;
  question.set_module(file.id());
  question.mutable_load()->set_path(file.path());
  PMUD_CO_ASSIGN(sym::Answer answer, co_await Exchange(file, question, file.fd()));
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
    if (!debug_file.ok() || !FileStartsWith(debug_file->get(), kElfMagic)) continue;
    question.mutable_add_debug_file()->set_path(path);
    PMUD_CO_ASSIGN(answer, co_await Exchange(file, question, debug_file->get()));
    if (!answer.has_loaded()) continue;
    status = answer.loaded();
    next = 0;
  }
  for (const Fd& offered : file.notes().debug_files) {
    if (status.wanted_paths().empty()) break;
    question.mutable_add_debug_file()->set_path(file.path());
    PMUD_CO_ASSIGN(answer, co_await Exchange(file, question, offered.get()));
    if (answer.has_loaded()) status = answer.loaded();
  }
  file.notes().wanted_build_id = status.wanted_build_id().substr(0, kMaxNameBytes);
  file.notes().run_path = status.run_path().substr(0, kMaxWhereBytes);
  file.notes().is_loaded = true;
  file.notes().build_id = status.build_id().substr(0, kMaxNameBytes);
  file.notes().lacks_debug_info = !status.wanted_paths().empty();
  co_return Ok{};
}

Task<Result<sym::Answer>> SymbolizerClient::Exchange(CodeFile& file, const Question& question,
                                                     int descriptor) {
  std::vector<int> descriptors;
  if (descriptor >= 0) descriptors.push_back(descriptor);
  sym::Answer answer;
  Result<> outcome = co_await channel_->Send(question, std::move(descriptors));
  if (outcome.ok()) outcome = co_await channel_->Receive(answer, PatienceNs(question));
  if (outcome.ok()) co_return answer;

  Stop();
  ++failures_;
  file.notes().fatal_questions |= KindBits(question);
  const Error error =
      Fail("the symbolizer {} while reading {}. The file or its debug info may be damaged.",
           outcome.error().code == ETIMEDOUT ? "hung" : "died", file.path());
  Log(error.message);
  co_return error;
}

}  // namespace pmud
