#include "daemon/symbols/loaded_files.h"

#include <algorithm>

#include "common/limits.h"

namespace pmud {
namespace {

std::vector<sym::Question> QuestionsAbout(const std::set<std::string>& names) {
  constexpr size_t kMaxBytes = kMaxRequestBytes / 2;
  constexpr size_t kBytesAroundName = 4;
  std::vector<sym::Question> questions;
  size_t bytes = kMaxBytes;
  for (const std::string& name : names) {
    if (name.size() > kMaxWhereBytes) continue;
    if (bytes >= kMaxBytes) {
      questions.emplace_back();
      bytes = 0;
    }
    questions.back().mutable_exports()->add_names(name);
    bytes += name.size() + kBytesAroundName;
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
  // Each target has its own list, so a file may come several times.
  const auto is_it = [&file](const File& other) { return other->id() == file.id(); };
  const auto last = std::find_if(files_.rbegin(), files_.rend(), is_it);
  std::vector<File> before(files_.begin(), last == files_.rend() ? files_.end() : last.base());
  std::erase_if(before, is_it);
  return Search(std::move(before), names);
}

Task<LoadedFiles::Definers> LoadedFiles::Search(std::vector<File> files,
                                                const std::set<std::string>& names) {
  const std::vector<sym::Question> questions = QuestionsAbout(names);
  Definers definers;
  std::set<uint64_t> searched;
  for (const File& file : files) {
    if (!searched.insert(file->id()).second) continue;
    for (const sym::Question& question : questions) {
      // A file that cannot be read defines nothing that pmud could probe.
      const Result<sym::Answer> answer = co_await symbolizer_.Ask(*file, question);
      if (!answer.ok()) break;
      for (const std::string& name : answer->exported().names()) {
        if (!names.contains(name)) continue;
        std::vector<File>& known = definers[name];
        if (known.empty() || known.back() != file) known.push_back(file);
      }
    }
  }
  co_return definers;
}

}  // namespace pmud
