#include "daemon/plan/spec_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/limits.h"
#include "common/text.h"
#include "daemon/symbols/loaded_files.h"

namespace pmud {
namespace {

// Many SPECs may name the same files, so each descriptor is opened once.
Result<std::vector<SpecInFile>> OpenNamedFiles(const pb::TraceRequest& request,
                                               PassedFiles& passed) {
  std::map<uint32_t, std::shared_ptr<CodeFile>> by_descriptor;
  std::vector<SpecInFile> named;
  for (const pb::Spec& spec : request.specs()) {
    if (spec.files().empty()) return Fail("the SPEC for {} has no file", spec.label());
    const auto own = std::make_shared<pb::Spec>(spec);
    own->clear_files();
    for (const pb::File& message : spec.files()) {
      std::shared_ptr<CodeFile>& file = by_descriptor[message.descriptor()];
      if (!file) {
        PMUD_ASSIGN(file, passed.File(message));
      }
      named.push_back({own, file});
    }
  }
  return named;
}

// Returns "libc" for libc.so.6, as the user would have written it.
std::string LabelOf(const CodeFile& file) {
  const std::string_view name = BaseName(file.path());
  return std::string(name.substr(0, name.find(".so")));
}

Error NoFileDefines(const pb::Spec& first) {
  return Fail(
      "none of the target's files has a symbol {}. A static program needs its symbols, so do not "
      "strip it. A runtime that has no C library, such as Go's, has no such function.",
      first.where().substr(0, kMaxNameBytes));
}

}  // namespace

Task<Result<std::vector<SpecInFile>>> FindFilesOfSpecs(const pb::TraceRequest& request,
                                                       PassedFiles& passed,
                                                       SymbolizerClient& symbolizer) {
  PMUD_CO_ASSIGN(std::vector<SpecInFile> named, OpenNamedFiles(request, passed));
  std::set<std::string> symbols;
  std::vector<LoadedFiles::File> candidates;
  for (const SpecInFile& one : named) {
    if (!one.spec->is_for_process()) continue;
    symbols.insert(one.spec->where());
    candidates.push_back(one.file);
  }
  LoadedFiles loaded(symbolizer, std::move(candidates));
  LoadedFiles::Definers definers = co_await loaded.FindDefiners(symbols);

  if (!symbols.empty() && definers.empty()) co_return NoFileDefines(request.specs(0));

  std::vector<SpecInFile> kept;
  for (SpecInFile& one : named) {
    if (one.spec->is_for_process()) {
      if (std::ranges::count(definers[one.spec->where()], one.file) == 0) continue;
      const auto labelled = std::make_shared<pb::Spec>(*one.spec);
      labelled->set_label(LabelOf(*one.file));
      one.spec = labelled;
    }
    kept.push_back(std::move(one));
  }
  co_return kept;
}

}  // namespace pmud
