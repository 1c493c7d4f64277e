#include "symbolizer/service.h"

#include <malloc.h>

#include <algorithm>
#include <map>

#include "common/limits.h"
#include "common/os/channel.h"
#include "expr/expression.h"
#include "symbolizer/module/module.h"
#include "symbolizer/module/site_validation.h"
#include "symbolizer/privileges.h"
#include "symbolizer/python/python_code.h"
#include "symbolizer/python/python_file.h"
#include "symbolizer/python/python_loop.h"
#include "symbolizer/specs/resolve.h"
#include "symbolizer/specs/search.h"

namespace pmud {
namespace {

constexpr size_t kMaxModules = 1024;
// After so long without a question, freed memory is given back to the kernel.
constexpr int kIdleMs = 200;

sym::Names FindExports(const Module& module, const sym::Names& asked) {
  const std::set<std::string_view> names(asked.names().begin(), asked.names().end());
  sym::Names exported;
  for (std::string& name : DefinedForProcess(module.file(), names))
    exported.add_names(std::move(name));
  return exported;
}

sym::Names NameVariables(Module& module, const sym::NameVariables& asked) {
  sym::Names names;
  for (const uint64_t distance : asked.distances())
    names.add_names(module.variables().NameAt(asked.mapped_offset(), distance));
  return names;
}

// Keeps the loaded modules, and passes each question to the one that it is about.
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
    ++uses_;
    found->second.last_use = uses_;
    return Ask(*found->second.module, question, std::move(file), answer);
  }

 private:
  struct Entry {
    std::unique_ptr<Module> module;
    uint64_t last_use = 0;
  };

  void DropLeastRecentlyUsed() {
    const auto was_used_earlier = [](const auto& a, const auto& b) {
      return a.second.last_use < b.second.last_use;
    };
    modules_.erase(std::min_element(modules_.begin(), modules_.end(), was_used_earlier));
  }

  Result<> Load(const sym::Question& question, Fd file) {
    const std::string& path = question.load().path();
    PMUD_ASSIGN(ElfFile elf, ElfFile::Open(std::move(file), path, ElfFile::Purpose::kCode));
    if (modules_.size() == kMaxModules) DropLeastRecentlyUsed();
    modules_[question.module()].module = std::make_unique<Module>(std::move(elf), path);
    return Ok{};
  }

  static Result<> Ask(Module& module, const sym::Question& question, Fd file, sym::Answer& answer) {
    if (question.has_resolve()) {
      PMUD_ASSIGN(*answer.mutable_sites(), ResolveSites(module, question.resolve()));
    } else if (question.has_list()) {
      PMUD_ASSIGN(*answer.mutable_sites(), ListSites(module, question.list()));
    } else if (question.has_search()) {
      *answer.mutable_findings() = SearchModule(module, question.search());
    } else if (question.has_bodies()) {
      *answer.mutable_bodies() = module.Bodies(question.bodies());
    } else if (question.has_patches()) {
      *answer.mutable_patches() = module.patch_planner().Plan(question.patches());
    } else if (question.has_pointed_to()) {
      *answer.mutable_pointed_to() = module.patch_planner().PointedTo(question.pointed_to());
    } else if (question.has_vet()) {
      *answer.mutable_vetted() = ValidateSites(module, question.vet());
    } else if (question.has_exports()) {
      *answer.mutable_exported() = FindExports(module, question.exports());
    } else if (question.has_variables()) {
      *answer.mutable_variables() = NameVariables(module, question.variables());
    } else if (question.has_python()) {
      sym::Python& python = *answer.mutable_python() = FindPython(module.file());
      if (!python.description().empty()) FindPythonLoop(module.file(), module.symbols(), python);
    } else if (question.has_python_frames()) {
      *answer.mutable_python_frames() =
          DescribePythonFrames(module.file(), question.python_frames());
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
  PMUD_TRY(GiveUpPrivileges("pmud-symbolizer", HelperJob::kParsing));
  Channel channel(std::move(socket), kMaxRequestBytes);
  Service service;
  sym::Question question;
  while (true) {
    if (!IsReadable(channel.fd(), kIdleMs)) malloc_trim(0);
    Result<> received = channel.Receive(question);
    if (!received.ok()) {
      const bool daemon_has_closed = received.error().code == EPIPE;
      return daemon_has_closed ? Ok{} : received;
    }
    std::vector<Fd> files = channel.TakeDescriptors();
    Fd file = files.empty() ? Fd() : std::move(files[0]);
    sym::Answer answer;
    const Result<> outcome = service.Answer(question, std::move(file), answer);
    if (!outcome.ok()) {
      answer.set_error(outcome.error().message);
      answer.set_is_wrong_usage(outcome.error().code == kWrongUsage);
    }
    PMUD_TRY(channel.Send(answer));
  }
}

}  // namespace pmud
