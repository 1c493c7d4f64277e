#include "client/targets/code_copiers.h"

#include <fnmatch.h>

#include <array>
#include <cstdlib>

#include "common/text.h"

namespace pmud {
namespace {

struct Copier {
  const char* file;      // a glob for the name of the file, or null for the command's program
  const char* variable;  // that may hold the setting, or null
  const char* setting;   // an extended glob for "VARIABLE=VALUE" and for the command's words
  const char* name;      // for the user
};

constexpr std::array kCopiers{
    Copier{"*node*", "NODE_OPTIONS", "*--use[-_]largepages[= ]@(on|silent)*", "--use-largepages"},
    Copier{"php*", nullptr, "*opcache.huge_code_pages=@(1|[Oo]n|true)*", "opcache.huge_code_pages"},
    Copier{nullptr, "HUGETLB_ELFMAP", "*HUGETLB_ELFMAP=@(R|r|WR|y)*", "HUGETLB_ELFMAP"},
    Copier{nullptr, "LD_PRELOAD", "*LD_PRELOAD=*liblppreload*", "liblppreload"},
};

bool Matches(const char* glob, const std::string& text) {
  return fnmatch(glob, text.c_str(), FNM_EXTMATCH) == 0;
}

}  // namespace

Result<> CheckCodeStaysInPlace(const std::vector<std::string>& command, const std::string& path,
                               bool is_program) {
  for (const Copier& copier : kCopiers) {
    const bool is_about_file =
        copier.file == nullptr ? is_program : Matches(copier.file, std::string(BaseName(path)));
    if (!is_about_file) continue;
    std::string settings;
    if (const char* value = copier.variable != nullptr ? std::getenv(copier.variable) : nullptr)
      settings = fmt::format("{}={}", copier.variable, value);
    for (const std::string& word : command) settings += ' ' + word;
    if (!Matches(copier.setting, settings)) continue;
    return Fail(
        "with {}, the program copies the code of {} to huge pages, and a probe that is copied with "
        "it would kill the program. Run the command without that setting.",
        copier.name, path);
  }
  return Ok{};
}

}  // namespace pmud
