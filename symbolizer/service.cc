#include "symbolizer/service.h"

#include <malloc.h>

#include <algorithm>
#include <map>

#include "common/limits.h"
#include "common/os/channel.h"
#include "expr/expression.h"
#include "symbolizer/privileges.h"
#include "symbolizer/specs/resolve.h"
#include "symbolizer/module/site_validation.h"

namespace pmud {
namespace {

constexpr size_t kMaxModules = 1024;
constexpr int kIdleMs = 200;

class Service {
 public:
  Result<> Answer(const sym::Question& question, Fd file, sym::Answer& answer) {
    if (question.has_load() && !modules_.contains(question.module())) {
      PMUD_TRY(Load(question, std::move(file)));
      file = Fd();
    }
    const auto found = modules_.find(question.module());
    if (found == modules_.end()) {
      answer.set_not_loaded(true);
      return Ok{};
    }
    found->second.last_use = ++uses_;
    return Ask(*found->second.module, question, std::move(file), answer);
  }

 private:
  struct Entry {
    std::unique_ptr<Module> module;
    uint64_t last_use = 0;
  };

  Result<> Load(const sym::Question& question, Fd file) {
    const std::string& path = question.load().path();
    PMUD_ASSIGN(ElfFile elf, ElfFile::Open(std::move(file), path, ElfFile::Purpose::kCode));
    if (modules_.size() == kMaxModules) {
      modules_.erase(std::min_element(modules_.begin(), modules_.end(), [](auto& a, auto& b) {
        return a.second.last_use < b.second.last_use;
      }));
    }
    modules_[question.module()].module = std::make_unique<Module>(std::move(elf), path);
    return Ok{};
  }

  static Result<> Ask(Module& module, const sym::Question& question, Fd file, sym::Answer& answer) {
    if (question.has_resolve()) {
      PMUD_ASSIGN(*answer.mutable_sites(), ResolveSites(module, question.resolve()));
    } else if (question.has_list()) {
      PMUD_ASSIGN(*answer.mutable_sites(), ListSites(module, question.list()));
    } else if (question.has_bodies()) {
      *answer.mutable_bodies() = module.Bodies(question.bodies());
    } else if (question.has_vet()) {
      *answer.mutable_vetted() = Vet(module, question.vet());
    } else if (question.has_exports()) {
      const auto& asked = question.exports().names();
      sym::Names& exported = *answer.mutable_exported();
      for (std::string& name : DefinedForProcess(module.file(), {asked.begin(), asked.end()}))
        exported.add_names(std::move(name));
    } else if (question.has_rule()) {
      *answer.mutable_rule() = module.RuleAt(question.rule());
    } else if (question.has_describe()) {
      for (const sym::CodePoint& point : question.describe().points()) {
        *answer.mutable_descriptions()->add_descriptions() = module.Describe(point);
      }
    } else {
      if (question.has_load()) module.ForgetRefusedDebugFile();
      if (question.has_prepare()) module.Prepare(question.prepare().debug_info());
      if (question.has_add_debug_file()) {
        PMUD_TRY(module.AddDebugFile(std::move(file), question.add_debug_file().path()));
      }
      *answer.mutable_loaded() = module.Status();
    }
    return Ok{};
  }

  std::map<uint64_t, Entry> modules_;
  uint64_t uses_ = 0;
};

}  // namespace

Result<> RunSymbolizer(Fd socket) {
  PMUD_TRY(GiveUpPrivileges("pmud-symbolizer", Job::kParsing));
  Channel channel(std::move(socket), kMaxRequestBytes);
  Service service;
  for (sym::Question question;;) {
    if (!IsReadable(channel.fd(), kIdleMs)) malloc_trim(0);
    if (Result<> received = channel.Receive(question); !received.ok()) {
      return received.error().code == EPIPE ? Ok{} : received;
    }
    std::vector<Fd> files = channel.TakeDescriptors();
    sym::Answer answer;
    const Result<> outcome =
        service.Answer(question, files.empty() ? Fd() : std::move(files[0]), answer);
    if (!outcome.ok()) {
      answer.set_error(outcome.error().message);
      answer.set_is_wrong_usage(outcome.error().code == kWrongUsage);
    }
    PMUD_TRY(channel.Send(answer));
  }
}

}  // namespace pmud
