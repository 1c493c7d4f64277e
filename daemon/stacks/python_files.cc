#include "daemon/stacks/python_files.h"

#include <algorithm>

#include "common/bytes.h"

namespace pmud {

void PythonFiles::UploadTo(RuleCache& cache) {
  caches_.push_back(&cache);
  for (size_t number = 0; number < pythons_.size(); ++number) Upload(cache, number);
  cache.SetPythonEpoch(epoch_);
}

void PythonFiles::Upload(RuleCache& cache, size_t number) {
  const Python& python = pythons_[number];
  const Result<uint64_t> version = cache.FileVersion(python.file->fd());
  // After an overwrite the version is that of the new content.
  if (!version.ok() || python.file->WasOverwritten()) return;
  pmud_python description = python.description;
  description.file_version = *version;
  cache.UploadPython(number, description);
}

Task<> PythonFiles::LookAt(CodeFile& file, SymbolizerClient& symbolizer) {
  if (!seen_.insert(&file).second) co_return;
  sym::Question question;
  question.set_python(true);
  const Result<sym::Answer> answer = co_await symbolizer.Ask(file, std::move(question));
  // Such a failure is reported when the file's unwind rules are asked for.
  if (!answer.ok()) co_return;
  const sym::Python& found = answer->python();
  if (!found.unsupported().empty()) {
    notices_for_first_use_[&file] = fmt::format(
        "{} is {}, so its stacks have only native frames. Python frames need an ordinary build of "
        "CPython 3.11 to 3.14.",
        file.path(), found.unsupported());
  }
  if (found.description().empty()) co_return;
  if (pythons_.size() == PMUD_MAX_PYTHONS) {
    notices_for_first_use_[&file] = fmt::format(
        "stacks through {} have only native frames, since a trace reads at most {} builds of "
        "Python. Trace fewer processes.",
        file.path(), PMUD_MAX_PYTHONS);
    co_return;
  }
  pythons_.push_back({.file = &file,
                      .description = Load<pmud_python>(found.description().data()),
                      .loop = {found.loop().begin(), found.loop().end()}});
  for (RuleCache* cache : caches_) Upload(*cache, pythons_.size() - 1);
}

void PythonFiles::UploadAgain(const CodeFile& file) {
  for (size_t number = 0; number < pythons_.size(); ++number) {
    if (pythons_[number].file != &file) continue;
    for (RuleCache* cache : caches_) Upload(*cache, number);
  }
}

void PythonFiles::SetEpoch(uint32_t epoch) {
  epoch_ = epoch;
  for (RuleCache* cache : caches_) cache->SetPythonEpoch(epoch);
}

CodeFile* PythonFiles::FileNumbered(size_t number) const {
  return number < pythons_.size() ? pythons_[number].file : nullptr;
}

PythonRole PythonFiles::RoleOf(const CodeLocation& location) const {
  for (const Python& python : pythons_) {
    if (python.file != location.file) continue;
    // A return address points just past its call.
    const uint64_t call = location.offset - 1;
    const auto has_call = [call](const sym::FileRange& part) {
      return call >= part.offset() && call - part.offset() < part.bytes();
    };
    const bool is_in_loop = location.kind == sym::CodePoint::KIND_RETURN_ADDRESS &&
                            std::ranges::any_of(python.loop, has_call);
    return is_in_loop ? PythonRole::kInLoop : PythonRole::kInInterpreter;
  }
  return PythonRole::kNone;
}

void PythonFiles::NoteUse(const CodeFile& file) {
  auto waiting = notices_for_first_use_.extract(&file);
  if (waiting) notices_.push_back(std::move(waiting.mapped()));
}

}  // namespace pmud
