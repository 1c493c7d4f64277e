#include "daemon/symbols/loaded_files.h"

#include <algorithm>

#include "common/limits.h"

namespace pmud {
namespace {

// Splits the names into as many questions as the limit on a message's size requires.
std::vector<sym::Question> ExportQuestions(const std::set<std::string>& names) {
  constexpr size_t kMaxBytes = kMaxRequestBytes / 2;
  constexpr size_t kEncodingBytesPerName = 4;
  std::vector<sym::Question> questions;
  size_t bytes_in_last = 0;
  for (const std::string& name : names) {
    if (name.size() > kMaxWhereBytes) continue;
    if (questions.empty() || bytes_in_last >= kMaxBytes) {
      questions.emplace_back();
      bytes_in_last = 0;
    }
    questions.back().mutable_exports()->add_names(name);
    bytes_in_last += name.size() + kEncodingBytesPerName;
  }
  return questions;
}

}  // namespace

Task<LoadedFiles::Definers> LoadedFiles::FindDefiners(const std::set<std::string>& names,
                                                      File last) {
  std::vector<File> files = files_;
  if (last) files.push_back(std::move(last));
  return Search(std::move(files), names);
}

Task<LoadedFiles::Definers> LoadedFiles::FindDefinersBefore(const CodeFile& file,
                                                            const std::set<std::string>& names) {
  // The list has each target's files in turn, so `file` may be in it several times.
  const auto is_file = [&file](const File& other) { return other->id() == file.id(); };
  const auto last_occurrence = std::find_if(files_.rbegin(), files_.rend(), is_file);
  const auto end = last_occurrence == files_.rend() ? files_.end() : last_occurrence.base();
  std::vector<File> before(files_.begin(), end);
  std::erase_if(before, is_file);
  return Search(std::move(before), names);
}

Task<LoadedFiles::Definers> LoadedFiles::Search(std::vector<File> files,
                                                const std::set<std::string>& names) {
  const std::vector<sym::Question> questions = ExportQuestions(names);
  Definers definers;
  std::set<uint64_t> searched;
  for (const File& file : files) {
    if (searched.contains(file->id())) continue;
    searched.insert(file->id());
    for (const sym::Question& question : questions) {
      // A file that cannot be read defines nothing that pmud could probe.
      const Result<sym::Answer> answer = co_await symbolizer_.Ask(*file, question);
      if (!answer.ok()) break;
      for (const std::string& name : answer->exported().names()) {
        std::vector<File>& known = definers[name];
        if (known.empty() || known.back() != file) known.push_back(file);
      }
    }
  }
  co_return definers;
}

}  // namespace pmud
